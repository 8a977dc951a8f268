"""The sheets of the PDF: which ground and which plants each one shows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from reportlab.lib.pagesizes import A4, landscape
from reportlab.lib.units import mm

from survey.core.grid import LONLAT, reproject, utm_crs
from survey.outputs.exports.mapped import Mapped
from survey.outputs.exports.picture import Picture
from survey.outputs.paper import Bounds, frame_around

MARGIN = 10 * mm
_ABOVE_MAP, _BELOW_MAP = 24 * mm, 36 * mm
# On a smaller scale, single palms can't be told apart.
SMALLEST_SCALE = 6_000
_POINTS_PER_METRE = 1000 * mm


@dataclass(frozen=True, eq=False)
class Sheet:
    """A block, or a part of one. Places on the page are in points from its lower left corner.

    ground: what it is about, in `crs`. plants: its rows of `Mapped.marked`, with their `x` and `y` in `crs`.
    block: its row of the blocks; None for a whole trial.
    """

    title: str
    crs: str
    ground: shapely.Geometry
    plants: pd.DataFrame
    block: pd.Series | None

    @property
    def page_size(self) -> tuple[float, float]:
        return _best_page(self.ground.bounds)

    @property
    def box(self) -> Bounds:
        """The map's place on the page."""
        return _map_box(self.page_size)

    @property
    def frame(self) -> Bounds:
        """The map's edges in `crs`."""
        return _frame(self.ground.bounds, self.page_size)

    @property
    def scale(self) -> float:
        return _scale(self.ground.bounds, self.page_size)

    @property
    def to_page(self) -> Affine:
        (left, bottom, _, _), (west, south, _, _) = self.box, self.frame
        zoom = Affine.scale(_POINTS_PER_METRE / self.scale)
        return Affine.translation(left, bottom) @ zoom @ Affine.translation(-west, -south)


def sheets(mapped: Mapped, picture: Picture) -> list[Sheet]:
    crs = utm_crs(*picture.grid.centre_lonlat)
    blocks, flown = mapped.blocks.to_crs(crs), picture.footprint(crs)
    x, y = reproject(LONLAT, crs, mapped.marked["lon"], mapped.marked["lat"])
    plants = mapped.marked.assign(x=x, y=y)
    if mapped.unit == "plot":
        return list(_parts(Sheet("All plots", crs, blocks.union_all() & flown, plants, None)))
    owners = _owners(plants, blocks)
    found: list[Sheet] = []
    for index, (_, block) in enumerate(blocks.iterrows()):
        title = f"Block {block['block']}" if mapped.has_boundary else "Whole flight"
        found += _parts(Sheet(title, crs, block.geometry & flown, plants[owners == index], block))
    return found


def _owners(plants: pd.DataFrame, blocks: gpd.GeoDataFrame) -> np.ndarray:
    """Each plant's block by its name, or else the nearest."""
    owners = plants["block"].map({name: index for index, name in enumerate(blocks["block"])})
    strays = plants[owners.isna()]
    owners[strays.index] = blocks.sindex.nearest(shapely.points(strays[["x", "y"]]), return_all=False)[1]
    return owners.to_numpy(int)


def _parts(whole: Sheet) -> Iterator[Sheet]:
    """The sheet, or equal parts of it if it is too large. They run from the north-west."""
    if not whole.ground.area:
        return
    if whole.scale <= SMALLEST_SCALE:
        yield whole
        return
    west, south, east, north = whole.ground.bounds
    left, bottom, right, top = whole.box
    zoom = whole.scale / SMALLEST_SCALE / (whole.frame[2] - whole.frame[0]) * (right - left)
    across = math.ceil(1.05 * (east - west) * zoom / (right - left))
    down = math.ceil(1.05 * (north - south) * zoom / (top - bottom))
    xs, ys = np.linspace(west, east, across + 1), np.linspace(north, south, down + 1)
    boxes = [
        shapely.box(xs[col], ys[row + 1], xs[col + 1], ys[row]) for row, col in product(range(down), range(across))
    ]
    grounds = [ground for ground in shapely.intersection(boxes, whole.ground) if ground.area]
    owners = shapely.STRtree(grounds).nearest(shapely.points(whole.plants[["x", "y"]]))
    for index, ground in enumerate(grounds):
        title = f"{whole.title}, part {index + 1} of {len(grounds)}"
        yield Sheet(title, whole.crs, ground, whole.plants[owners == index], whole.block)


def _best_page(bounds: Bounds) -> tuple[float, float]:
    return min((A4, landscape(A4)), key=lambda size: _scale(bounds, size))


def _map_box(page_size: tuple[float, float]) -> Bounds:
    return MARGIN, _BELOW_MAP, page_size[0] - MARGIN, page_size[1] - _ABOVE_MAP


def _frame(bounds: Bounds, page_size: tuple[float, float]) -> Bounds:
    left, bottom, right, top = _map_box(page_size)
    return frame_around(bounds, (right - left) / (top - bottom))


def _scale(bounds: Bounds, page_size: tuple[float, float]) -> float:
    (west, _, east, _), (left, _, right, _) = _frame(bounds, page_size), _map_box(page_size)
    return (east - west) * _POINTS_PER_METRE / (right - left)
