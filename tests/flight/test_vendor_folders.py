import cv2
import numpy as np
import pytest
from made_imagery import orchard
from mosaic_files import picture, refused, write_tiff

from survey.core.settings import Settings
from survey.flight import folder
from survey.flight.imagery import choose_files


@pytest.mark.parametrize(
    ("images", "surfaces", "others"),
    [
        (
            ["odm_orthophoto/odm_orthophoto.tif"],
            ["odm_dem/dsm.tif"],
            ["odm_dem/dsm.euclideand.tif", "odm_dem/dsm.original.tif", "odm_dem/dsm.tmp.small.tif", "odm_dem/dsm.png"],
        ),
        (["odm_orthophoto/odm_orthophoto.tif"], ["odm_dem/dsm.original.tif"], ["odm_dem/dsm.euclideand.tif"]),
        (["map/result.tif"], [], ["map/index_map/NDVI.tif", "map/index_map_color/NDVI_local.tif"]),
        (
            ["Orthomosaic.data.tif"],
            ["Surface model.data.tif"],
            ["Orthomosaic.rgb.tif", "Surface model.rgb.tif", "NDVI.data.tif", "NDVI.rgb.tif"],
        ),
        (["Orthomosaic.rgb.tif"], [], []),
        ([], [], ["NDVI.rgb.tif", "TGI.rgb.tif", "Surface model.rgb.tif"]),
        (
            ["odm_orthophoto/odm_orthophoto.tif"],
            ["odm_dem/dsm.tif"],
            [
                *("odm_orthophoto/odm_orthophoto.png", "odm_orthophoto/odm_orthophoto.mbtiles"),
                *("odm_orthophoto/odm_orthophoto_render.tif", "odm_texturing_25d/material0000_map_Kd.png"),
                *("odm_dem/dsm.unfiltered.tif", "odm_dem/tiles.tmp.tif", "odm_dem/dtm.tif", "odm_report/dsm.png"),
                *("odm_meshing/tmp/mesh_dsm.tif", "submodels/submodel_0000/odm_dem/dsm.tif", "images/DJI_0001.JPG"),
                "submodels/submodel_0000/odm_orthophoto/odm_orthophoto.tif",
            ],
        ),
        (
            ["map/result.tif"],
            ["map/dsm.tif"],
            ["map/gsddsm.tif", "map/report/dsm_screennail.png", "map/report/overlap_render.png", "images/DJI_1.JPG"],
        ),
        (
            ["ortho.tif"],
            ["DEM.tif"],
            ["dem_colored.tif", "DEM_slope.tif", "field.files/0/0/orthomosaic/tile-0-0.tif", "ortho_preview.tif"],
        ),
        (["ortho/raw_0_rd_rf_or.hdr"], [], ["raw_0.hdr", "raw_0_rd.hdr"]),
        (["a/ortho/raw_0_rd_rf_or.hdr", "b/raw_0.hdr"], [], ["a/raw_0.hdr"]),
    ],
)
def test_renderings_and_working_copies_are_passed_over(tmp_path, images, surfaces, others):
    files = [tmp_path / name for name in (*others, *images, *surfaces)]
    chosen = choose_files(tmp_path, files, Settings())
    assert chosen.images == [tmp_path / name for name in images]
    assert chosen.surfaces == [tmp_path / name for name in surfaces]


def test_tile_pyramids_do_not_count_towards_the_file_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MAX_FILES", 12)
    kept = [tmp_path / name for name in ("12/25/ortho.png", "map/result.tif")]
    tiles = [tmp_path / f"map/{zoom}/{5000 + x}/{y}.png" for zoom in (18, 19) for x, y in np.ndindex(4, 3)]
    for path in (*kept, *tiles):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert folder.list_files(tmp_path) == kept


@pytest.mark.parametrize(
    ("names", "band_count"),
    [(["field_ndvi.tif"], 3), (["ndre_map_colored.tif"], 3), (["NDVI.data.tif", "NDRE.data.tif", "LCI.data.tif"], 1)],
)
def test_index_maps_alone_are_refused(tmp_path, names, band_count):
    for name in names:
        write_tiff(tmp_path / name, picture()[:band_count])
    assert "it is an index map" in refused(tmp_path)


@pytest.mark.parametrize("scale", [cv2.COLORMAP_TURBO, cv2.COLORMAP_VIRIDIS])
def test_an_index_in_false_colours_is_refused_under_any_name(tmp_path, scale):
    index = cv2.equalizeHist(cv2.normalize(orchard()[4], None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U))
    write_tiff(tmp_path / "orthophoto.tif", np.moveaxis(cv2.applyColorMap(index, scale), -1, 0)[::-1])
    assert "in false colours" in refused(tmp_path)
