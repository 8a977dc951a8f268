"""Which band is which, by how leaves and soil look in them. It only ever makes a suggestion."""

from collections.abc import Iterable, Sequence

import numpy as np

from survey.core.bands import NAMED_BANDS_NM

Centres = tuple[float, ...]

_FIVE: tuple[Centres, ...] = (
    (475, 560, 668, 717, 842),
    (475, 560, 668, 842, 717),
    (668, 560, 475, 842, 717),
    (668, 560, 475, 717, 842),
)
# The orders in which cameras and mosaicking programs write their bands. 0 is a thermal or panchromatic band.
USUAL_ORDERS: tuple[Centres, ...] = (
    *((668, 842), (842, 668)),
    *((620, 540, 470), (470, 540, 620), (660, 550, 850), (550, 660, 850), (850, 660, 550), (850, 550, 475)),
    *((668, 560, 475, 842), (475, 560, 668, 842), (842, 668, 560, 475)),
    *((560, 650, 730, 860), (650, 560, 860, 730), (560, 650, 860, 730)),
    *_FIVE,
    *((*order, 0) for order in _FIVE),
    *((*order, 0, 0) for order in _FIVE),
    *((475, 560, 0, 668, 717, 842), (475, 560, 0, 668, 717, 842, 0)),
    (444, 475, 531, 560, 650, 668, 705, 717, 740, 842),
    (475, 560, 668, 842, 717, 444, 531, 650, 705, 740),
)
# Nanometres, and the reflectance of a green leaf and of brown soil.
_TYPICAL = np.array(
    [(440, 0.03, 0.08), (480, 0.03, 0.11), (550, 0.09, 0.15), (670, 0.045, 0.19), (717, 0.2, 0.22), (780, 0.48, 0.25)]
)
_MOST_PIXELS = 5000


def misfits(values: np.ndarray, orders: Iterable[Centres]) -> list[float]:
    """How unlike leaves and soil the (bands, pixels) values are, if their bands lie at each order's centres."""
    values = values[:, np.isfinite(values).all(axis=0)]
    values = values[:, :: values.shape[1] // _MOST_PIXELS + 1]
    if not values.size:
        return [0.0 for _ in orders]
    logs = np.log(values.clip(min=np.maximum(0.01 * np.abs(values).mean(axis=1, keepdims=True), 1e-9)))
    return [_misfit(logs[order > 0], order[order > 0]) for order in map(np.array, orders)]


def suits(centre_nm: float, role: str) -> bool:
    _, low_nm, high_nm = NAMED_BANDS_NM[role]
    return low_nm <= centre_nm <= high_nm


def as_line(centres_nm: Sequence[float]) -> str:
    return f"wavelengths_nm = [{', '.join(f'{centre:g}' for centre in centres_nm)}]"


def as_setting(centres_nm: Sequence[float]) -> str:
    return f"[reflectance]\n{as_line(centres_nm)}"


def _misfit(logs: np.ndarray, centres_nm: np.ndarray) -> float:
    leaf, soil = (np.log(np.interp(centres_nm, _TYPICAL[:, 0], column)) for column in _TYPICAL.T[1:])
    leafiness = (leaf - soil - (leaf - soil).mean()) @ logs
    # Shade is left out, as its light is blue.
    brightness = logs.mean(axis=0)
    is_lit = brightness >= np.quantile(brightness, 0.2)
    least, most = np.quantile(leafiness[is_lit], (0.1, 0.95))
    seen_leaf, seen_soil = (np.median(logs[:, is_lit & end], axis=1) for end in (leafiness >= most, leafiness <= least))
    # The ratio of the two holds whatever each band's exposure. A picture's tone curve halves every logarithm.
    pairs = ((seen_leaf, leaf), (seen_soil, soil), (seen_leaf - seen_soil, leaf - soil))
    return min(sum(float(np.std(seen / tone - typical)) for seen, typical in pairs) for tone in (1, 0.5))
