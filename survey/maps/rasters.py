"""Cloud-Optimized GeoTIFFs, written a window at a time."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
import rasterio.windows
from rasterio.crs import CRS
from rasterio.enums import Resampling

from survey.core.grid import Grid, Window

NODATA = 255
# 250 levels, so that 0, one half and 1 are exact.
LEVELS = 250
BLOCK_PIXELS = 512
PAINT_SHAPE = (2 * BLOCK_PIXELS, 4 * BLOCK_PIXELS)
CACHE_BYTES = 48 << 20

# Gives (bands, rows, cols) uint8 for a window of the working grid.
Painter = Callable[[Window], np.ndarray]


def to_levels(values: np.ndarray, top: float = 1.0) -> np.ndarray:
    """Values from 0 to `top` as they are stored."""
    return np.rint(np.clip(values / top, 0, 1) * LEVELS).astype(np.uint8)


def write_values(
    path: Path, scratch: Path, grid: Grid, step: int, paint: Painter, names: Sequence[str], top: float, threads: int
) -> None:
    """Write levels, painted on `grid.reduced(step)`, as a raster on `grid` whose scale turns them into 0 to `top`."""
    draft = scratch / path.name
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        _write_draft(draft, grid.reduced(step), paint, Resampling.nearest, count=len(names), nodata=NODATA,
                     photometric="minisblack", interleave="band")  # fmt: skip
        with rasterio.open(_enlarged(draft, grid, step, names, top / LEVELS)) as source:
            _copy_as_cog(source, path, threads, compress="deflate", level=1)
    draft.unlink()


def write_picture(path: Path, scratch: Path, grid: Grid, paint: Painter, threads: int) -> None:
    """Write red, green, blue and alpha as JPEG tiles with a mask."""
    draft = scratch / path.name
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        _write_draft(draft, grid, paint, Resampling.average, count=4, photometric="rgb", alpha="yes", interleave="band")
        with rasterio.open(draft) as source:
            _copy_as_cog(source, path, threads, compress="jpeg", quality=85)
    draft.unlink()


def _write_draft(path: Path, grid: Grid, paint: Painter, resampling: Resampling, **options: object) -> None:
    """An uncompressed raster with overviews, for the COG driver to copy in its own order."""
    with rasterio.open(
        path, "w", driver="GTiff", height=grid.height, width=grid.width, dtype="uint8", crs=grid.crs,
        transform=grid.transform, tiled=True, blockxsize=BLOCK_PIXELS, blockysize=BLOCK_PIXELS, sparse_ok=True,
        bigtiff="if_safer", **options,
    ) as draft:  # fmt: skip
        for window in grid.window.split(*PAINT_SHAPE):
            place = rasterio.windows.Window(window.col, window.row, window.width, window.height)
            draft.write(paint(window), window=place)
        if factors := list(_overview_factors(grid)):
            draft.build_overviews(factors, resampling)


def _overview_factors(grid: Grid) -> Iterable[int]:
    factor = 1
    while max(grid.height, grid.width) > factor * BLOCK_PIXELS:
        factor *= 2
        yield factor


def _enlarged(draft: Path, grid: Grid, step: int, names: Sequence[str], scale: float) -> str:
    """A VRT that shows the draft on the scene's grid, so that no raster of that size is written twice."""
    coarse = grid.reduced(step)
    root = ElementTree.Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    ElementTree.SubElement(root, "SRS").text = CRS.from_user_input(grid.crs).to_wkt()
    ElementTree.SubElement(root, "GeoTransform").text = ",".join(str(float(term)) for term in grid.transform.to_gdal())
    for number, name in enumerate(names, 1):
        band = ElementTree.SubElement(root, "VRTRasterBand", dataType="Byte", band=str(number))
        for tag, text in (("Description", name), ("NoDataValue", NODATA), ("Scale", scale)):
            ElementTree.SubElement(band, tag).text = str(text)
        source = ElementTree.SubElement(band, "SimpleSource")
        ElementTree.SubElement(source, "SourceFilename").text = str(draft)
        ElementTree.SubElement(source, "SourceBand").text = str(number)
        for tag, factor in (("SrcRect", 1), ("DstRect", step)):
            width, height = str(coarse.width * factor), str(coarse.height * factor)
            ElementTree.SubElement(source, tag, xOff="0", yOff="0", xSize=width, ySize=height)
    return ElementTree.tostring(root, encoding="unicode")


def _copy_as_cog(source: rasterio.DatasetReader, path: Path, threads: int, **options: object) -> None:
    rasterio.shutil.copy(
        source, path, driver="COG", blocksize=BLOCK_PIXELS, resampling="nearest", bigtiff="if_safer",
        num_threads=threads, **options,
    )  # fmt: skip
    # GDAL only logs a write that fails while it closes. The last pixel lies in the file's last block.
    with rasterio.open(path) as written:
        written.read(window=rasterio.windows.Window(written.width - 1, written.height - 1, 1, 1), masked=True)
