"""How unusual each cell or plot is. Only like is compared with like."""

from dataclasses import replace

import numpy as np

from survey.core.units import Units, living_cover, repeated
from survey.field.anomaly import hold_down, score_anomaly
from survey.field.condition import LEAST_BLOCK
from survey.plants.areas.cells import LEAST_COVER, looks_ripe

_LEAFLESS = "not judged: most of the field has no living leaves"


def with_area_anomaly(units: Units) -> Units:
    """With the columns `anomaly` and `anomaly_reason`."""
    cover = living_cover(units.table).to_numpy()
    # An area's size says nothing about the crop in it.
    traits = units.table.assign(diameter_m=units.plant_size_m, foliage_cover=cover)
    scores, reasons = np.zeros(len(units)), repeated(_LEAFLESS, len(units))
    is_judged = np.ones(len(units), bool)
    if (is_doubtful := units.may_be_other_crop) is not None and is_doubtful.any():
        of_all = score_anomaly(traits, units.spectra, units.bands, are_areas=True)
        hold_down(*of_all, is_doubtful, "another crop")
        scores[is_doubtful], reasons[is_doubtful] = (values[is_doubtful] for values in of_all)
        is_judged = ~is_doubtful
    # The signs are those of leaves. Beside straw and soil, the last healthy ones would all look yellow.
    if looks_ripe(cover, units.spectra, units.bands):
        is_judged &= cover >= LEAST_COVER
        is_judged &= is_judged.sum() >= LEAST_BLOCK
    judged = traits[is_judged], units.spectra[is_judged], units.bands
    scores[is_judged], reasons[is_judged] = score_anomaly(*judged, are_areas=True)
    return replace(units, table=units.table.assign(anomaly=scores, anomaly_reason=reasons))
