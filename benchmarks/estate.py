"""A real estate: one Ganoderma block, repeated side by side. The block is mirrored so that its edges meet."""

import numpy as np
import rasterio
from harness import REAL_DATA
from rasterio.windows import Window

BLOCK = REAL_DATA / "flights" / "ganoderma_16S"


def make_estate(folder, repeats):
    """`repeats` by `repeats` blocks, stored as the block itself is."""
    with rasterio.open(next(BLOCK.glob("*.tif"))) as source:
        block, profile = source.read(), source.profile
    _, height, width = block.shape
    folder.mkdir(parents=True)
    profile |= {"height": height * repeats, "width": width * repeats, "bigtiff": "if_safer"}
    with rasterio.open(folder / "ortho.tif", "w", **profile) as estate:
        for row, col in np.ndindex(repeats, repeats):
            mirrored = block[:, :: -1 if row % 2 else 1, :: -1 if col % 2 else 1]
            estate.write(mirrored, window=Window(col * width, row * height, width, height))
    return folder


def make_far_fields(folder):
    """One mosaic that is empty but for two corners, which hold 4 ha of the block each."""
    side, apart = 1536, 49_152
    with rasterio.open(next(BLOCK.glob("*.tif"))) as source:
        field, profile = source.read(window=Window(0, 0, side, side)), source.profile
    folder.mkdir(parents=True)
    profile |= {"height": apart + side, "width": apart + side, "compress": "deflate", "photometric": "rgb"}
    with rasterio.open(folder / "ortho.tif", "w", **profile | {"nodata": 0, "sparse_ok": True}) as mosaic:
        for corner in (0, apart):
            mosaic.write(field, window=Window(corner, corner, side, side))
    return folder
