"""Whether a plant resembles those that a model was trained on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from survey.features.spectra import USUAL_TILT, brightness, daylight_tilt, log_shapes

_MAX_BINS = 24
# How much a log shape may differ between flights of one sensor, in each bin.
_BIN_NOISE = 0.025
# How far brightness may stray, as a factor, for a model that ignores it and for one that would read it as disease.
_PLANT_BRIGHTNESS = {True: 2.5, False: 1.25}
_FLIGHT_BRIGHTNESS = {True: 1.8, False: 1.25}
# Daylight changes more than a lamp does, and a few per cent would move every verdict.
_DAYLIGHT_BRIGHTNESS = 1.03


class Familiarity(BaseModel):
    """The training samples' mean spectra: their shapes as a Gaussian, and their brightness as quantiles."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    centre: list[float]
    whitening: list[list[float]]
    distance_limit: float
    brightness_quantiles: tuple[float, float, float, float, float]
    shade_proof: bool
    outdoors: bool = False

    @classmethod
    def learn(
        cls,
        spectra: np.ndarray,
        wavelengths_nm: Sequence[float],
        shade_proof: bool,
        outdoors: bool = False,
        is_sick: np.ndarray | None = None,
    ) -> Familiarity:
        shapes = log_shapes(_binned(spectra))
        tilts = USUAL_TILT * daylight_tilt(_binned(np.array(wavelengths_nm)).tolist())
        covariance = np.cov(shapes, rowvar=False) + tilts.T @ tilts + _BIN_NOISE**2 * np.eye(shapes.shape[1])
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        distances = np.linalg.norm((shapes - shapes.mean(0)) @ whitening, axis=1)
        # The last stage of a disease is the rarest and the strangest, and must not pass for an outlier.
        sickest = 0 if is_sick is None else distances[is_sick].max(initial=0)
        return cls(
            centre=shapes.mean(0).tolist(),
            whitening=whitening.tolist(),
            distance_limit=max(5.0, 1.3 * max(np.quantile(distances, 0.99), sickest)),
            brightness_quantiles=np.quantile(brightness(spectra), (0.01, 0.25, 0.5, 0.75, 0.99)).tolist(),
            shade_proof=shade_proof,
            outdoors=outdoors,
        )

    def fits(self, band_count: int) -> bool:
        bins = min(band_count, _MAX_BINS)
        return {len(self.centre), len(self.whitening), *map(len, self.whitening)} == {bins}

    def unfamiliar(self, spectra: np.ndarray) -> np.ndarray:
        """(n,) true also for spectra that are not finite."""
        darkest, *_, brightest = self.brightness_quantiles
        slack, levels = _PLANT_BRIGHTNESS[self.shade_proof], brightness(spectra)
        distances = np.linalg.norm((log_shapes(_binned(spectra)) - self.centre) @ np.array(self.whitening), axis=1)
        return ~((distances <= self.distance_limit) & (levels >= darkest / slack) & (levels <= brightest * slack))

    def why_unusable(self, spectra: np.ndarray) -> str | None:
        """Why the model cannot be trusted on a whole flight of these plants, if it cannot."""
        spectra = spectra[np.isfinite(spectra).all(1)]
        if not len(spectra):
            return None
        _, dark, usual, bright, _ = self.brightness_quantiles
        slack, level = _FLIGHT_BRIGHTNESS[self.shade_proof], np.median(brightness(spectra))
        if self.outdoors and not self.shade_proof:
            slack = _DAYLIGHT_BRIGHTNESS
        if not dark / slack <= level <= bright * slack:
            return (
                f"the plants are unfamiliar to the model, being {level / max(usual, 1e-12):.2g} times as bright as "
                "those it was trained on, which points to another calibration, value scale or light"
            )
        share = self.unfamiliar(spectra).mean()
        if share > 0.5:
            return (
                f"{share:.0%} of the plants are unfamiliar to the model: their spectra are unlike those it was "
                "trained on, which points to another calibration, light, camera or crop"
            )
        return None


def _binned(spectra: np.ndarray) -> np.ndarray:
    """Means of neighbouring bands, in which a sensor's noise and a slight shift of wavelength are lost."""
    parts = np.array_split(spectra, min(spectra.shape[-1], _MAX_BINS), axis=-1)
    return np.stack([part.mean(-1, dtype=float) for part in parts], axis=-1)
