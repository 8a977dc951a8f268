"""The report's pictures, cut from the true-colour raster and its overviews."""

import base64
from dataclasses import dataclass

import cv2
import numpy as np
import rasterio
import rasterio.windows
import shapely
from affine import Affine

from survey.core.grid import Grid
from survey.core.shapes import moved, polygons_of, world_to_metres
from survey.outputs.legends import rgb

_PAPER = (243, 246, 244)
_SUBPIXEL_BITS = 4
_JPEG_QUALITY = 82


@dataclass(frozen=True, eq=False)
class Picture:
    """An RGB image with the map's north up and square pixels, to draw on."""

    pixels: np.ndarray
    from_world: Affine
    pixel_m: float

    def place(self, xy: np.ndarray) -> np.ndarray:
        """Points in the grid's CRS as x and y in the picture."""
        return moved(xy, self.from_world)

    def outline(self, shapes: np.ndarray, colour: str, width: int = 1, opacity: float = 1.0) -> None:
        layer = self.pixels.copy()
        cv2.polylines(layer, self._rings(shapes), True, rgb(colour), width, cv2.LINE_AA, _SUBPIXEL_BITS)
        self._blend(layer, opacity)

    def fill(self, shapes: np.ndarray, colour: str, opacity: float) -> None:
        layer = self.pixels.copy()
        for ring in self._rings(shapes):
            cv2.fillPoly(layer, [ring], rgb(colour), cv2.LINE_8, _SUBPIXEL_BITS)
        self._blend(layer, opacity)

    def dots(self, xy: np.ndarray, colour: str, width: int) -> None:
        cols, rows = self.place(xy).astype(int).T
        height, length = self.pixels.shape[:2]
        layer = np.zeros((height, length), np.uint8)
        layer[rows.clip(0, height - 1), cols.clip(0, length - 1)] = 1
        grown = cv2.dilate(layer, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)))
        self.pixels[grown.view(bool)] = rgb(colour)

    def mute(self, strength: float) -> None:
        """Fade the colours, so that marks stand out for readers who confuse red with green."""
        self._blend(cv2.cvtColor(cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), strength)

    def jpeg(self, scale: float = 1.0, quality: int = _JPEG_QUALITY) -> bytes:
        pixels = cv2.resize(self.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        options = [cv2.IMWRITE_JPEG_QUALITY, quality]
        if quality >= _JPEG_QUALITY:
            # Thin coloured marks need colour at full resolution.
            options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()

    def data_uri(self, quality: int = _JPEG_QUALITY) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg(quality=quality)).decode()

    def _blend(self, layer: np.ndarray, opacity: float) -> None:
        cv2.addWeighted(layer, opacity, self.pixels, 1 - opacity, 0, self.pixels)

    def _rings(self, shapes: np.ndarray) -> list[np.ndarray]:
        xy, owner = shapely.get_coordinates(shapely.get_exterior_ring(polygons_of(shapes)), return_index=True)
        points = np.rint((self.place(xy) - 0.5) * 2**_SUBPIXEL_BITS).clip(-(2**24), 2**24).astype(np.int32)
        return np.split(points, np.flatnonzero(np.diff(owner)) + 1) if len(points) else []


def metres_per_unit(grid: Grid) -> np.ndarray:
    """Ground metres in one unit of the CRS's x and of its y."""
    to_metres = world_to_metres(grid)
    return np.hypot([to_metres.a, to_metres.b], [to_metres.d, to_metres.e])


def cut_picture(
    raster: rasterio.DatasetReader, grid: Grid, centre_xy: np.ndarray, pixel_m: float, size: tuple[int, int]
) -> Picture:
    """`size` (width, height) pixels about a point in the grid's CRS."""
    x_scale, y_scale = metres_per_unit(grid) / pixel_m
    from_world = (
        Affine.translation(size[0] / 2, size[1] / 2) @ Affine.scale(x_scale, -y_scale) @ Affine.translation(*-centre_xy)
    )
    from_raster = from_world @ raster.transform
    corners = moved(np.array([(0, 0), (size[0], 0), size, (0, size[1])], float), ~from_raster)
    first = np.floor(corners.min(axis=0) - 1).clip(0, (raster.width - 1, raster.height - 1)).astype(int)
    span = np.ceil(corners.max(axis=0) + 1).clip(first + 1, (raster.width, raster.height)).astype(int) - first
    # Reading at an overview's own size needs no resampling by GDAL, which is slow.
    factor = max((f for f in raster.overviews(1) if f**2 * abs(from_raster.determinant) <= 1.7), default=1)
    window, (width, height) = rasterio.windows.Window(*first, *span), -(-span // factor)
    source = np.empty((height, width, 3), np.uint8)
    raster.read((1, 2, 3), window=window, out=source.transpose(2, 0, 1))
    is_empty = raster.read_masks(1, window=window, out_shape=(height, width)) == 0
    np.copyto(source, np.array(_PAPER, np.uint8), where=is_empty[:, :, None])
    from_source = from_raster @ Affine.translation(*first) @ Affine.scale(span[0] / width, span[1] / height)
    # OpenCV puts a pixel's centre, not its corner, at whole coordinates.
    warp = Affine.translation(-0.5, -0.5) @ from_source @ Affine.translation(0.5, 0.5)
    pixels = cv2.warpAffine(source, np.reshape(warp[:6], (2, 3)), size, flags=cv2.INTER_LINEAR, borderValue=_PAPER)
    return Picture(pixels, from_world, pixel_m)
