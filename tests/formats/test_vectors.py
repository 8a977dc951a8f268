"""Layers from a GIS."""

import json

import geopandas as gpd
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from survey.core.errors import InputError
from survey.formats.vectors import read_vectors

QUICK = settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp"])
def test_a_layer_is_the_same_in_every_format_and_its_folder_is_untouched(tmp_path, suffix):
    points = gpd.GeoDataFrame({"Label": ["flétri"]}, geometry=[shapely.Point(7e5, 33e4, 9)], crs="EPSG:32647")
    points.to_file(tmp_path / f"a{suffix}")
    files = sorted(file.rename(tmp_path / f"é !{file.suffix.upper()}") for file in list(tmp_path.iterdir()))
    layer = read_vectors(path := tmp_path / f"é !{suffix.upper()}")
    assert (layer["label"][0], layer.geometry[0], layer.crs) == ("flétri", shapely.Point(7e5, 33e4), points.crs)
    assert sorted(tmp_path.iterdir()) == files
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError):
        read_vectors(path)


@pytest.mark.parametrize(("part", "spoil"), [(".dbf", lambda _: b""), (".shx", lambda whole: whole[:-8] + bytes(8))])
def test_a_shapefile_with_a_damaged_part_is_refused(tmp_path, part, spoil):
    gpd.GeoDataFrame({"name": ["a", "b"]}, geometry=shapely.points([1, 2], 3), crs=4326).to_file(tmp_path / "a.shp")
    (tmp_path / f"a{part}").write_bytes(spoil((tmp_path / f"a{part}").read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        read_vectors(tmp_path / "a.shp")


JSON = st.recursive(
    st.sampled_from([None, 1, 1e300, "Point", "Polygon", "Feature", "FeatureCollection", [1, 2], [[[0, 0], [1, 1]]]]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "geometry", "coordinates", "features", "properties", "crs"]), inner)
    ),
    max_leaves=6,
)


@QUICK
@given(st.sampled_from(["geometry", "properties", "crs", "type", "note"]), JSON)
def test_a_faulty_feature_is_refused_and_odd_properties_do_not_move_it(tmp_path, key, value):
    feature = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 2]}}
    feature |= {"properties": {"note": value}} if key == "note" else {key: value}
    (path := tmp_path / "a.geojson").write_text(json.dumps(feature))
    try:
        layer = read_vectors(path)
    except InputError:
        assert key != "note"
    else:
        assert (layer.crs, list(layer.geometry)) == ("EPSG:4326", [None if key == "geometry" else shapely.Point(1, 2)])
