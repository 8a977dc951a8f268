"""What a sensor's bands are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Each named band's ideal wavelength, and the range that still counts as that band.
NAMED_BANDS_NM = {
    "blue": (475.0, 430.0, 515.0),
    "green": (555.0, 516.0, 600.0),
    "red": (665.0, 601.0, 694.0),
    "rededge": (720.0, 695.0, 759.0),
    "nir": (820.0, 760.0, 1100.0),
}


@dataclass(frozen=True, slots=True)
class Bands:
    """Band centres in rising order.

    `is_reflectance` is false for pictures (8-bit colour, photos) and uncalibrated mosaics, whose values only
    run from 0 to 1 of their stored range.
    """

    wavelengths_nm: tuple[float, ...]
    fwhm_nm: tuple[float, ...] | None = None
    is_reflectance: bool = True

    def __len__(self) -> int:
        return len(self.wavelengths_nm)

    def subset(self, indices: Sequence[int]) -> Bands:
        fwhm_nm = None if self.fwhm_nm is None else tuple(self.fwhm_nm[index] for index in indices)
        return Bands(tuple(self.wavelengths_nm[index] for index in indices), fwhm_nm, self.is_reflectance)

    def nearest(self, wavelength_nm: float, low_nm: float = 0.0, high_nm: float = np.inf) -> int | None:
        """The band closest to a wavelength, among those from `low_nm` to `high_nm`."""
        in_range = [index for index, centre in enumerate(self.wavelengths_nm) if low_nm <= centre <= high_nm]
        return min(in_range, key=lambda index: abs(self.wavelengths_nm[index] - wavelength_nm), default=None)

    def named(self, name: str) -> int | None:
        """The band that serves as `blue`, `green`, `red`, `rededge` or `nir`."""
        return self.nearest(*NAMED_BANDS_NM[name])

    @property
    def has_true_colour(self) -> bool:
        return all(self.named(name) is not None for name in ("red", "green", "blue"))

    @property
    def colour(self) -> tuple[int, int, int]:
        """The bands to show as red, green and blue. Where they are stand-ins, foliage still comes out green."""
        red, green, blue, nir = (self.named(name) for name in ("red", "green", "blue", "nir"))
        if red is not None and green is not None:
            return red, green, red if blue is None else blue
        if red is not None and nir is not None:
            return red, nir, red
        if self.wavelengths_nm[-1] > 1400:
            # Leaves are bright at 1080 nm and dark where their water absorbs; soil is not.
            return self._closest(1650.0), self._closest(1080.0), self._closest(1500.0)
        return 0, len(self) - 1, len(self) // 2

    @property
    def view(self) -> tuple[int, ...]:
        """The few bands that finding and outlining plants needs: the colour bands and the near infrared."""
        nir = self.named("nir")
        return tuple(sorted({*self.colour, *(() if nir is None else (nir,))}))

    def _closest(self, wavelength_nm: float) -> int:
        return int(np.argmin(np.abs(np.subtract(self.wavelengths_nm, wavelength_nm))))


# An ordinary colour camera. Like all bands these rise, so blue comes first.
RGB = Bands((470.0, 540.0, 620.0), (90.0, 90.0, 90.0), is_reflectance=False)
