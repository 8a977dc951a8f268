import datetime
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from affine import Affine
from mosaic_files import FIVE_NAMES, FIVE_NM, PLACE, counts, opened, picture, refused, whole, write_envi, write_tiff

from survey.core.bands import RGB
from survey.core.grid import Grid, Window, reproject
from survey.core.notes import Notes
from survey.flight.config import load_settings
from survey.scene.open import open_flight
from survey.scene.surface import read_heights_m

VALUES = counts()
SHOWN = np.ones(VALUES.shape[1:], bool)
SHOWN[:10, :64] = False
FLOATS = np.where(SHOWN, VALUES / 1e4, -10000).astype("f4")
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 16}


def with_alpha(values):
    return np.vstack([values, 255 * SHOWN[None]]).astype(values.dtype)


def odm(folder):
    stack = with_alpha((VALUES[[2, 1, 0, 4, 3]] / 1e4).astype("f4"))
    write_tiff(folder / "odm_orthophoto/odm_orthophoto.tif", stack, ["Red", "Green", "Blue", "NIR", "Rededge"])
    for other in ("odm_orthophoto/odm_orthophoto.original.tif", "orthophoto_tiles/1/2/3.tif", "images/IMG_0001_1.tif"):
        write_tiff(folder / other, picture())
    for name in ("dsm", "dtm"):
        write_tiff(folder / f"odm_dem/{name}.tif", FLOATS[:1])


def pix4d(folder):
    for band, name in enumerate(("blue", "Green", "red", "red edge", "NIR")):
        for path in (
            f"red_hill_transparent_reflectance_{name}.tif",
            f"tiles/red_hill_transparent_reflectance_{name}_1_1.tif",
        ):
            write_tiff(folder / "4_index/reflectance" / path, FLOATS[[band]], nodata=-10000)
        write_tiff(folder / f"3_dsm_ortho/2_mosaic/red_hill_transparent_mosaic_{name}.tif", with_alpha(VALUES[[band]]))
    write_tiff(folder / "4_index/indices/ndvi/red_hill_index_ndvi.tif", FLOATS[:1])


def metashape(folder):
    values = np.where(SHOWN, np.round(VALUES * 3.2768), 65535).astype("u2")
    write_tiff(folder / "export.TIF", values, tags={"TIFFTAG_SOFTWARE": "Agisoft Metashape"})


def terra(folder):
    for band, name in enumerate(FIVE_NAMES):
        write_tiff(folder / f"map/result_{name}.tif", VALUES[[band]] * SHOWN)
    write_tiff(folder / "map/result.tif", picture())
    write_tiff(folder / "map/index_map/NDVI.tif", FLOATS[:1])
    (folder / "flight.toml").write_text("[reflectance]\nscale = 10000")


def tiles(folder):
    for row, col in np.ndindex(2, 3):
        place = PLACE @ Affine.translation(col * 30, row * 20)
        part = FLOATS[:, row * 20 : row * 20 + 25, col * 30 : col * 30 + 45]
        write_tiff(folder / f"tile_{row}_{col}.tif", part, nm=FIVE_NM, transform=place, nodata=-10000)


def numbered_bands(folder):
    for band in range(5):
        write_tiff(folder / f"band_{band + 8}.tif", FLOATS[[band]])
    (folder / "flight.toml").write_text(f"[reflectance]\nwavelengths_nm = {list(FIVE_NM)}")


def among_strays(folder):
    write_tiff(folder / "whitefield é!#1.tiff", VALUES, nm=FIVE_NM, scale=1e-4, mask=SHOWN, compress="lzw", **TILED)
    for stray in ("._whitefield.tif", ".DS_Store", "Thumbs.db", "thumbnail.tif", "__MACOSX/a.tif", "photo.JPG"):
        (folder / stray).parent.mkdir(exist_ok=True)
        (folder / stray).write_bytes(b"\0\5junk")
    write_tiff(folder / "out/anomaly.tif", picture())
    (folder / "out/run.json").write_text("{}")


def headwall(folder):
    write_envi(folder / "raw_0_rd_or", counts(seed=1).astype("f4"), reflectance_scale_factor=None)
    write_envi(folder / "raw_0_rd_rf_or", FLOATS.clip(0), "bsq", reflectance_scale_factor=None)


@pytest.mark.parametrize("write", [odm, pix4d, metashape, terra, tiles, numbered_bands, among_strays, headwall])
def test_every_programs_folder_gives_one_scene(tmp_path, write):
    write(tmp_path)
    flight = opened(tmp_path)
    assert (flight.scene.bands.wavelengths_nm, flight.scene.bands.is_reflectance) == (FIVE_NM, True)
    assert flight.scene.grid.transform.almost_equals(PLACE)
    assert (flight.surface is not None) == (write is odm)
    scene, window = pickle.loads(pickle.dumps(flight.scene)), Window(-3, -2, 46, 76)
    expected = np.pad(VALUES / 1e4 * SHOWN, ((0, 0), (3, 3), (2, 2)))
    pieces = list(window.split(16, 25))
    with ThreadPoolExecutor(3) as pool:
        for piece, patch in zip(pieces, pool.map(lambda piece: scene.read(piece, [4, 0, 2]), pieces), strict=True):
            part = expected[[4, 0, 2]][:, *piece.within(window)]
            np.testing.assert_array_equal(patch.valid, part[0] > 0)
            np.testing.assert_allclose(patch.reflectance(), part, atol=2e-5)


@pytest.mark.parametrize("fill", [-1, -999, 3.4e38])
def test_undeclared_fill_is_empty_ground(tmp_path, fill):
    write_tiff(tmp_path / "a.tif", np.where(SHOWN, FLOATS, fill).astype("f4"), nm=FIVE_NM)
    np.testing.assert_array_equal(whole(opened(tmp_path)).valid, SHOWN)


def world_file(folder, values):
    write_tiff(folder / "a.png", values * SHOWN, driver="PNG", crs=None, transform=None)
    (folder / "a.PGW").write_text("0,1\n0\n0\n-0,1\n700000,05\n329999,95\n")
    (folder / "flight.toml").write_text('crs = "EPSG:32647"')


UNMARKED = {"photometric": "rgb", "alpha": "unspecified"}
ENVI_PICTURE = {"wavelength": None, "reflectance_scale_factor": None, "default_bands": "{1, 2, 3}"}
PICTURES = {
    "alpha": lambda at, values: write_tiff(at / "a.tif", with_alpha(values)),
    "unmarked alpha": lambda at, values: write_tiff(at / "a.tif", with_alpha(values), **UNMARKED),
    "untagged COG": lambda at, values: write_tiff(at / "a.tif", with_alpha(values), driver="COG"),
    "nodata 255": lambda at, values: write_tiff(at / "a.tif", np.where(SHOWN, values, 255), nodata=255),
    "white fill": lambda at, values: write_tiff(at / "a.tif", np.where(SHOWN, values, 255)),
    "16 bits": lambda at, values: write_tiff(at / "a.tif", values.astype("u2") * 257 * SHOWN, photometric="rgb"),
    "png with aux.xml": lambda at, values: write_tiff(at / "a.png", with_alpha(values), driver="PNG"),
    "erdas": lambda at, values: write_tiff(at / "a.img", values * SHOWN, ["Red", "Green", "Blue"], driver="HFA"),
    "envi": lambda at, values: write_envi(at / "a.dat", values * SHOWN, **ENVI_PICTURE),
    "world file": world_file,
}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("way", PICTURES)
def test_every_way_of_saving_a_picture_gives_one_scene(tmp_path, way):
    values = picture()
    values[0, 20, 20], values[2, 21, 21] = 255, 0
    PICTURES[way](tmp_path, values)
    flight = opened(tmp_path)
    assert (flight.scene.bands, flight.scene.grid.crs) == (RGB, "EPSG:32647")
    assert flight.scene.grid.transform.almost_equals(PLACE)
    np.testing.assert_array_equal(whole(flight).valid, SHOWN)
    np.testing.assert_allclose(whole(flight).reflectance(), values[::-1] / 255 * SHOWN, atol=1e-6)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("layout", [{}, TILED, {"endianness": "big", "blockysize": 7}, {"compress": "deflate"}])
def test_a_cube_is_the_same_in_every_tiff_layout(tmp_path, interleave, layout):
    values = counts(12)
    write_tiff(tmp_path / "a.tif", values, nm=range(450, 930, 40), scale=1e-4, interleave=interleave, **layout)
    flight = opened(tmp_path)
    np.testing.assert_array_equal(whole(flight).stored, values)
    np.testing.assert_array_equal(flight.scene.read(Window(5, 30, 33, 41), [7, 2]).stored, values[[7, 2], 5:38, 30:71])


def test_band_files_with_different_footprints_are_valid_only_together(tmp_path):
    for band, name in enumerate(FIVE_NAMES):
        write_tiff(tmp_path / f"{name}.tif", VALUES[[band]] * (SHOWN | (name != "Red")), scale=1e-4)
    np.testing.assert_array_equal(whole(opened(tmp_path)).valid, SHOWN)


def test_near_infrared_marked_as_alpha_is_asked_for_then_used(tmp_path):
    values = (VALUES[:4] // 24).astype("u1")
    write_tiff(tmp_path / "a.tif", values)
    assert "wavelengths_nm" in refused(tmp_path)
    flight = opened(tmp_path, "[reflectance]\nwavelengths_nm = [660, 550, 470, 850]")
    np.testing.assert_array_equal(whole(flight).stored, values[[2, 1, 0, 3]])


def test_unknown_bands_and_scale_name_the_lines_to_add(tmp_path):
    write_tiff(tmp_path / "a.tif", VALUES)
    toml = "[reflectance]\n" + refused(tmp_path).splitlines()[-1]
    toml += "\n" + refused(tmp_path, toml).splitlines()[-1]
    np.testing.assert_allclose(whole(opened(tmp_path, toml)).reflectance(), VALUES / 1e4, atol=1e-6)
    assert "lists 2" in refused(tmp_path, "[reflectance]\nwavelengths_nm = [500, 600]")


def test_uncalibrated_opendronemap_counts_are_not_called_reflectance(tmp_path):
    write_tiff(tmp_path / "a.tif", VALUES, FIVE_NAMES, tags={"TIFFTAG_SOFTWARE": "ODM 3.5"})
    assert not opened(tmp_path).scene.bands.is_reflectance


@pytest.mark.parametrize(
    ("name", "values", "place", "cause"),
    [
        ("b_2027-02-01.tif", picture(seed=1), PLACE, "same ground on 2027-02-01 and 2027-01-01"),
        ("again.tif", picture(seed=1), PLACE @ Affine.translation(3.3, 2), "different pictures of the same ground"),
        ("far.tif", picture(), PLACE @ Affine.translation(30000, 30000), "far apart"),
        ("other.tif", FLOATS, PLACE @ Affine.translation(72, 0), "differ in their bands"),
    ],
)
def test_files_of_different_flights_are_not_pasted_together(tmp_path, name, values, place, cause):
    write_tiff(tmp_path / "a_20270101.tif", picture())
    write_tiff(tmp_path / name, values, transform=place)
    assert cause in refused(tmp_path)
    flight = opened(tmp_path, 'imagery = ["a_*"]')
    assert (flight.date, flight.scene.grid.width) == (datetime.date(2027, 1, 1), 72)


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ({"transform": Affine(0.1, 0, 0, 0, -0.1, 0), "crs": "EPSG:32630"}, "made up"),
        ({"crs": "EPSG:4326"}, "place on the Earth"),
        ({"crs": None}, "crs ="),
    ],
)
def test_false_georeferencing_is_refused(tmp_path, place, cause):
    write_tiff(tmp_path / "a.tif", picture(), **place)
    assert cause in refused(tmp_path)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.cu3s", "as ENVI"), ("a.CUB", "as ENVI"), ("a.bil", "a.hdr"), ("a.zip", "Unpack"), ("a.txt", "no imagery")],
)
def test_a_folder_without_a_mosaic_says_what_to_do(tmp_path, name, remedy):
    (tmp_path / name).write_bytes(bytes(64))
    assert remedy in refused(tmp_path)


def test_an_empty_mosaic_is_refused_and_a_nearly_empty_one_is_not(tmp_path):
    values = np.zeros((3, 900, 900), "u1")
    write_tiff(tmp_path / "a.tif", values, nodata=0)
    assert "no valid pixel" in refused(tmp_path)
    values[:, 700:704, 33:37] = 90
    write_tiff(tmp_path / "a.tif", values, nodata=0)
    assert whole(opened(tmp_path)).valid.sum() == 16


def test_heights_are_read_on_any_grid_and_in_any_window(tmp_path):
    write_tiff(tmp_path / "ortho.tif", picture())
    rows, cols = np.mgrid[:20, :36] + 0.5
    write_tiff(tmp_path / "field_DSM.tif", (rows + 2 * cols)[None], transform=PLACE @ Affine.scale(2))
    surface = opened(tmp_path, "check_pixels = false").surface
    lon, lat = surface.grid.to_lonlat(4, 4)
    grid = Grid(90, 30, Affine(1e-6, 0, lon, 0, -2e-7, lat), "EPSG:4326")
    heights = read_heights_m(surface, grid, grid.window)
    rows, cols = surface.grid.from_world(
        *reproject(grid.crs, surface.grid.crs, *grid.to_world(*(np.mgrid[:90, :30] + 0.5)))
    )
    np.testing.assert_allclose(heights, rows + 2 * cols, atol=1e-3)
    np.testing.assert_array_equal(read_heights_m(surface, grid, Window(60, 7, 20, 9)), heights[60:80, 7:16])
    assert np.isnan(read_heights_m(surface, grid, Window(-99, -99, 9, 9))).all()


@pytest.mark.parametrize(
    ("crs", "height_m"),
    [("EPSG:32647+6360", 3.048), ("EPSG:32647+5703", 10), ("EPSG:2263", 3.048), ("EPSG:2263+5703", 10)],
)
def test_heights_are_read_in_their_stated_unit_or_else_in_the_maps(tmp_path, crs, height_m):
    write_tiff(tmp_path / "ortho.tif", picture(), crs=crs.partition("+")[0])
    write_tiff(tmp_path / "dsm.tif", np.full((1, 40, 72), 10, "f4"), crs=crs)
    surface = opened(tmp_path).surface
    assert read_heights_m(surface, surface.grid, Window(5, 5, 1, 1))[0, 0] == pytest.approx(height_m, abs=1e-3)


def test_boundary_and_labels_are_found_and_checked(tmp_path):
    write_tiff(tmp_path / "ortho.tif", picture())
    (tmp_path / "Scouting.CSV").write_text("plant_id,label\n")
    bow_tie = np.column_stack(
        reproject("EPSG:32647", "EPSG:4326", 7e5 + np.array([0, 2, 2, 0, 0]), 33e4 - np.array([0, 2, 0, 2, 0]))
    )

    def write_boundary(ring):
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
        feature = {"type": "Feature", "properties": {"Name": "Blok é"}, "geometry": geometry}
        (tmp_path / "boundary.geojson").write_text(json.dumps(feature))

    write_boundary(bow_tie)
    for flight in (opened(tmp_path), opened(tmp_path / "ortho.tif")):
        assert (flight.labels.name, list(flight.boundary["block"])) == ("Scouting.CSV", ["Blok é"])
        assert flight.boundary.area[0] == pytest.approx(2, abs=1e-3)
    write_boundary(bow_tie[:, ::-1])
    assert "swapped" in refused(tmp_path)
    write_boundary(bow_tie + 0.5)
    assert "off the imagery" in refused(tmp_path)
    (tmp_path / "Scouting.CSV").rename(tmp_path / "scouting.ods")
    assert "not read in this format" in refused(tmp_path)


def test_real_mosaics_open_or_name_the_line_that_opens_them(real_data, tmp_path):
    for folder in (*(real_data / "flights").iterdir(), real_data / "mosaics" / "pliman"):
        assert opened(folder).scene.bands == RGB
    for name in ("pynomic_lamberton", "seedlings_degrees", "neon_trees", "plantcv_geospatial"):
        (tmp_path / name).mkdir()
        for file in (real_data / "mosaics" / name).iterdir():
            (tmp_path / name / file.name).write_bytes(file.read_bytes())
        toml = refused(tmp_path / name).split(":\n")[-1]
        assert whole(opened(tmp_path / name, toml)).valid.mean() > 0.3
    assert "OpenDroneMap" in refused(real_data / "vendor" / "raw_photos")


def test_a_flights_own_settings_beat_its_files_and_a_batch_roots_do_not(tmp_path):
    toml, flight = "[reflectance]\nscale = 20000\nwavelengths_nm = [450, 550, 650, 750, 850]", tmp_path / "flight"
    write_tiff(flight / "mosaic.tif", VALUES, nm=FIVE_NM, scale=1e-4)
    (tmp_path / "flight.toml").write_text(toml)
    in_batch = open_flight(flight, load_settings(flight, root=tmp_path), Notes())
    assert in_batch.scene.bands.wavelengths_nm == tuple(FIVE_NM)
    np.testing.assert_allclose(in_batch.scene.read(Window(0, 0, 9, 9)).reflectance(), VALUES[:, :9, :9] / 1e4, 1e-5)
    (flight / "flight.toml").write_text(toml)
    own = open_flight(flight, load_settings(flight, root=tmp_path), Notes())
    assert own.scene.bands.wavelengths_nm == (450, 550, 650, 750, 850)
    np.testing.assert_allclose(own.scene.read(Window(0, 0, 9, 9)).reflectance(), VALUES[:, :9, :9] / 2e4, 1e-5)
