"""Each shipped network scores what the manual says, on real ground that it was not trained on."""

import geopandas as gpd
import pytest
from published import published
from shapely import get_coordinates

import survey
from survey.plants.teaching.held_out import score_places


@pytest.mark.parametrize(("flight", "crop"), [("oil_palm_young", "palm"), ("larch_5", "tree"), ("seedlings", "row")])
def test_a_network_keeps_its_published_score(flight, crop, real_data, tmp_path):
    result = survey.run(real_data / "flights" / flight, tmp_path / "out", fronds=False)
    truth, area = (
        gpd.read_file(real_data / "truth" / f"{flight}.gpkg", layer=name) for name in ("plants", "scored_area")
    )
    found = gpd.GeoSeries.from_xy(result.plants["lon"], result.plants["lat"], crs=4326).to_crs(truth.crs)
    counted = (places.within(area.union_all()).to_numpy() for places in (found, truth))
    score = score_places(get_coordinates(found), get_coordinates(truth.geometry), area["tolerance_m"][0], *counted)
    assert result.record["crop"] == crop
    assert score.f1 == pytest.approx(published(flight, "F1"), abs=0.01)


def test_an_orchard_of_open_crowns_and_young_trees_is_counted(real_data, tmp_path):
    result = survey.run(real_data / "cases" / "peach_orchard", tmp_path / "out")
    assert len(result.plants) == pytest.approx(26, abs=3)
