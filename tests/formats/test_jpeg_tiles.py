"""The quick decoder shows what GDAL shows."""

import cv2
import numpy as np
import pytest
import rasterio

from survey.core.grid import Window
from survey.formats.images.jpeg_tiles import JpegTiles

PLACE = {"crs": "EPSG:32647", "transform": rasterio.Affine(0.1, 0, 7e5, 0, -0.1, 3e5)}
TILES = {"tiled": True, "blockxsize": 128, "blockysize": 64, "compress": "jpeg", "photometric": "ycbcr"}


def written(path, **options):
    colours = cv2.resize(np.random.default_rng(0).integers(0, 255, (6, 9, 3), np.uint8), (300, 200))
    with rasterio.open(path, "w", "GTiff", 300, 200, 3, dtype="uint8", **PLACE, **TILES | options) as mosaic:
        mosaic.write(colours.transpose(2, 0, 1))
    return path


@pytest.mark.parametrize("tables", [0, 1, 3])
def test_any_window_and_order_of_bands_is_as_gdal_reads_it(tmp_path, tables):
    path, window = written(tmp_path / "a.tif", jpegtablesmode=tables), Window(50, 100, 150, 200)
    with rasterio.open(path) as mosaic:
        expected = mosaic.read([3, 1], window=window.ranges)
    assert np.abs(JpegTiles.of(path).read(window, [2, 0]) - expected.astype(float)).mean() < 1.5


@pytest.mark.parametrize(
    "options", [{"tiled": False}, {"photometric": "rgb"}, {"compress": "lzw", "photometric": "rgb"}]
)
def test_other_files_are_left_to_gdal(tmp_path, options):
    assert JpegTiles.of(written(tmp_path / "a.tif", **options)) is None
