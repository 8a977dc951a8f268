"""A plant's standing: how its spectrum, colour, texture, size and foliage differ from the healthy plants around it.

All light is taken as ratios, so exposure, white balance and calibration cancel. A standing is one row of numbers:

    a value for each band: the log shape of the spectrum, less that of the neighbours
    AROUND   the crown's colour and its pattern, likewise
    ACROSS   the pattern, less that of the whole flight's healthy plants
    ODDNESS  how unusual the pattern is in any way, and the same for its neighbours: high outside the plantation
    ANOMALY, IN_VIEW
    GROUND   the flight's open ground; see `Appearance`
"""

import numpy as np

RINGS = 5
# A few yellow fronds, or the shadows that a thin crown lacks, hardly move a ring's mean colour.
QUANTILES = (0.1, 0.5, 0.9)
COLOUR_COUNT = 3 * RINGS * (1 + len(QUANTILES))
# The colours of each ring against the crown's, each ring's texture, the lit leaves' brightness, and four traits.
PATTERN_COUNT = COLOUR_COUNT + 6 * RINGS + 5
# In a colour picture's standing: the spectrum's shape, and the redness and blueness of the crown and of its rings.
HUES = np.r_[0:3, 4:6, 6 + np.arange(COLOUR_COUNT).reshape(-1, 3, RINGS)[:, 1:].ravel()]
GROUND_BANDS = ("blue", "green", "red", "nir")
# Counted from a row's end, since the number of bands differs.
GROUND = slice(-4, None)
ANOMALY, IN_VIEW = -6, -5
ODDNESS = slice(ANOMALY - 2, ANOMALY)
ACROSS = slice(ODDNESS.start - PATTERN_COUNT, ODDNESS.start)
AROUND = slice(ACROSS.start - PATTERN_COUNT - 3, ACROSS.start)
COVER_ACROSS = ACROSS.stop - 3
AFTER_SPECTRUM = -AROUND.start
USUAL_ANOMALY = 1.0


def ordinary_standings(departures: np.ndarray) -> np.ndarray:
    """For (plants, bands) differences of log spectra, of plants that nothing else is known about."""
    standings = np.pad(departures, ((0, 0), (0, AFTER_SPECTRUM))).astype(np.float32)
    standings[:, ANOMALY], standings[:, IN_VIEW] = np.log1p(USUAL_ANOMALY), 1
    return standings
