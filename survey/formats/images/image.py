"""An image on disk, and what it says about itself, whatever its format."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from affine import Affine

from survey.core.grid import Grid, Window
from survey.core.notes import Notes
from survey.formats.stage import Stage, is_full_count, stage_of

MAX_BANDS = 4096
MAX_SIDE = 1_000_000
TIFF_SUFFIXES = (".tif", ".tiff")
_USUAL_GAINS = (1e-4, 1 / 32768, 1 / 65535)


class StoredPixels(Protocol):
    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        """(bands, rows, cols) of stored values, for a window inside the image."""


class StoredBand(NamedTuple):
    """One band as its file describes it. `colour` is the role that a viewer gives it, such as `red` or `alpha`."""

    name: str = ""
    colour: str = ""
    wavelength_nm: float | None = None
    fwhm_nm: float | None = None
    gain: float = 1.0
    offset: float = 0.0
    is_good: bool = True
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Image:
    """A mosaic, a tile or a camera's cube: picklable, and safe to read from any thread.

    path: the file that holds the pixels. files: that, its header and every sidecar that was used.
    fields: the header's entries or the file's tags, under lower-case keys.
    mask: one band that is zero where there is no imagery. alpha: the image's own band that is so.
    scale: what the file calls the stored value of 100 % reflectance. See `reflectance_scale`.
    is_picture: the file says that its values are not reflectance.
    date_written: the TIFF's own date, which may be that of its processing.
    wavelength_fault: why the wavelengths that the file lists are of no use.
    notes: how the file had to be read. Many files are opened only to be passed over, so their user takes these over.
    """

    path: Path
    format_name: str
    files: tuple[Path, ...]
    height: int
    width: int
    dtype: np.dtype
    bands: tuple[StoredBand, ...]
    block_shape: tuple[int, int]
    pixels: StoredPixels
    fields: dict[str, str]
    interleave: str = "bsq"
    transform: Affine | None = None
    crs: str | None = None
    mask: StoredPixels | None = None
    alpha: int | None = None
    nodata: float | None = None
    scale: float | None = None
    is_picture: bool = False
    date: datetime.date | None = None
    date_written: datetime.date | None = None
    wavelength_fault: str | None = None
    notes: Notes = field(default_factory=Notes)

    @property
    def is_placed(self) -> bool:
        return self.transform is not None and self.crs is not None

    @cached_property
    def grid(self) -> Grid:
        """Only for an image that `is_placed`."""
        assert self.transform is not None and self.crs is not None
        return Grid(self.height, self.width, self.transform, self.crs)

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def band_count(self) -> int:
        return len(self.bands)

    @property
    def value_bands(self) -> list[int]:
        """Every band but alpha."""
        return [index for index in range(self.band_count) if index != self.alpha]

    @cached_property
    def wavelengths_nm(self) -> tuple[float, ...] | None:
        """In the file's order, which need not rise, if it lists them. A band without one has 0."""
        centres = tuple(band.wavelength_nm or 0.0 for band in self.bands)
        return centres if any(centres) else None

    @property
    def software(self) -> str:
        return self.fields.get("tifftag_software", "")

    @cached_property
    def stage(self) -> Stage:
        """What the file says was done to its values."""
        # ENVI repeats the names of earlier files in a band's name, so only its first word counts.
        return stage_of(" ".join([self.path.name, *self.bands[0].name.split()[:1]]), self.fields, self.bands[0].unit)

    @property
    def reflectance_scale(self) -> float | None:
        """`scale`, unless the values are counts or radiance: Resonon writes that field in every header."""
        if self.stage == "reflectance":
            return self.scale
        # A name may hold `rad` by chance, so it does not undo a real scale.
        is_stated_radiance = stage_of("", self.fields, self.bands[0].unit) == "radiance"
        is_placeholder = self.scale == 1 and self.stage != "raw"
        return None if is_stated_radiance or is_placeholder or is_full_count(self.scale, self.fields) else self.scale

    @property
    def has_radiance_gains(self) -> bool:
        """ENVI's `data gain values` give radiance. It has `data reflectance gain values` for reflectance."""
        has_gains = "data gain values" in self.fields and any(band.gain != 1 for band in self.bands)
        return has_gains and self.stage != "reflectance" and not self.reflectance_scale

    @property
    def has_usual_gain(self) -> bool:
        """GDAL writes a GeoTIFF's scale as `data gain values` too, so such a gain may give reflectance after all."""
        return any(np.allclose([band.gain for band in self.bands], gain, 1e-4, 0) for gain in _USUAL_GAINS)

    def read(self, window: Window, bands: Sequence[int] | None = None) -> np.ndarray:
        """(bands, rows, cols) of stored values, in native byte order and any memory layout."""
        chosen = range(self.band_count) if bands is None else [int(band) for band in bands]
        if window.intersection(self.window) != window or min(chosen) < 0 or max(chosen) >= self.band_count:
            raise IndexError(f"{window} or one of the bands lies outside {self.path}")
        return self.pixels.read(window, chosen)

    def read_masked(self, window: Window, bands: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Stored values, and where alpha or a mask lets them show. The nodata value is not applied."""
        if self.alpha is None:
            stored, shown = self.read(window, bands), np.ones(window.shape, bool)
        else:
            with_alpha = self.read(window, [*bands, self.alpha])
            stored, shown = with_alpha[:-1], with_alpha[-1] > 0
        if self.mask is not None:
            shown &= self.mask.read(window, [0])[0] > 0
        return stored, shown
