"""A flight's cells as a small picture, whose first axis runs east and whose second runs north."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine
from scipy import ndimage

_HAIR = 1e-3


@dataclass(frozen=True, eq=False)
class CellMap:
    """places: (cells, 2) on the lattice."""

    places: np.ndarray
    size_m: float

    @cached_property
    def steps(self) -> np.ndarray:
        """(cells, 2) in the picture, which has an empty rim."""
        return self.places - self.places.min(axis=0) + 1

    @cached_property
    def is_flown(self) -> np.ndarray:
        return self.painted(np.ones(len(self.places), bool))

    @cached_property
    def depths(self) -> np.ndarray:
        """How far each cell lies from the edge of the flight. A pilot centres what is wanted."""
        return self.read(ndimage.distance_transform_edt(self.is_flown))

    def painted(self, values: np.ndarray) -> np.ndarray:
        """With zeros where there is no cell. `values` may have more axes."""
        picture = np.zeros((*(self.steps.max(axis=0) + 2), *values.shape[1:]), values.dtype)
        picture[*self.steps.T] = values
        return picture

    def spread(self, values: np.ndarray) -> np.ndarray:
        """With the nearest cell's value where there is no cell."""
        return self.painted(values)[*self._nearest]

    def read(self, picture: np.ndarray) -> np.ndarray:
        return picture[*self.steps.T]

    def within_hull(self, is_chosen: np.ndarray) -> np.ndarray:
        """The cells in the convex outline of these."""
        picture = np.zeros(self.is_flown.shape, np.uint8)
        if is_chosen.any():
            cv2.fillConvexPoly(picture, cv2.convexHull(self.steps[is_chosen, ::-1].astype(np.int32, order="C")), 1)
        return self.read(picture).view(bool)

    def outline(self, is_chosen: np.ndarray) -> shapely.Geometry:
        """Of these cells, on the lattice."""
        picture = np.ascontiguousarray(self.painted(is_chosen).T)
        place = Affine.translation(*self.places.min(axis=0) - 1)
        shapes = rasterio.features.shapes(picture.view(np.uint8), picture, transform=place)
        outline = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])
        # Corners that touch would cross in another CRS.
        return outline.buffer(_HAIR, join_style="mitre")

    @cached_property
    def _nearest(self) -> np.ndarray:
        return ndimage.distance_transform_edt(~self.is_flown, return_distances=False, return_indices=True)


def small_pieces(mask: np.ndarray, largest_size: float) -> np.ndarray:
    pieces, _ = ndimage.label(mask)
    return mask & (np.bincount(pieces.ravel()) < largest_size)[pieces]
