"""The fronds of a palm that show from above: bright strips, with a midrib, that run out from its centre."""

from dataclasses import dataclass

import numpy as np

from survey.core.rings import Rings
from survey.plants.crowns.outline import CrownPlan, Crowns, places_in
from survey.plants.detection.centres import Centres
from survey.plants.detection.plan import PlantPlan
from survey.plants.fronds import kernels
from survey.plants.fronds.tracing import trace_fronds

LEAST_PIXELS_ACROSS = 40


@dataclass(frozen=True, eq=False)
class Fronds:
    """labels: int32 on the crowns' window, i + 1 on the i-th frond.

    plant: each frond's index among the plants. frond_id: from 1 in each plant, clockwise from north.
    azimuth_deg: from the palm's centre to the tip, clockwise from true north.
    length_m: as seen from above, within the palm's own crown.
    outlines: x = col and y = row on the working grid.
    """

    labels: np.ndarray
    plant: np.ndarray
    frond_id: np.ndarray
    azimuth_deg: np.ndarray
    length_m: np.ndarray
    outlines: Rings


def fronds_resolved(plan: PlantPlan, pixel_size_m: float) -> bool:
    """Whether a frond is wide enough, at four or five pixels, to be told from the next."""
    return plan.crop == "palm" and plan.plant_size_m / pixel_size_m >= LEAST_PIXELS_ACROSS


def find_fronds(centres: Centres, crowns: Crowns, crown_plan: CrownPlan) -> Fronds:
    """The fronds of the plants that `crowns` outlines. A palm too small for them to be resolved gets none."""
    # The outline's upper quartile follows the frond tips, not the notches between them.
    radii_m = np.quantile(crowns.outlines_m, 0.75, axis=1)
    resolved = np.flatnonzero(2 * radii_m / crown_plan.pixel_size_m >= 0.7 * LEAST_PIXELS_ACROSS)
    places = places_in(crowns.window, centres)
    plant, polar = trace_fronds(places, crowns, crown_plan, radii_m, resolved)
    azimuths = polar[:, :, 0] / kernels.SPOKES_A_RADIAN
    distances_m = polar[:, :, 1] * radii_m[plant, None]
    north, east = crown_plan.directions(4)[1][:2]
    offsets = distances_m[:, :, None] * (np.sin(azimuths)[:, :, None] * east + np.cos(azimuths)[:, :, None] * north)
    corners = offsets + np.column_stack([centres.rows, centres.cols])[plant, None]
    outlines = Rings.through(corners[:, :, ::-1])
    # Rarely, a notch of the crown's outline cuts a frond in two.
    whole = outlines.turns() != 0
    plant, azimuths, distances_m, outlines = plant[whole], azimuths[whole], distances_m[whole], outlines[whole]
    labels = np.zeros(crowns.window.shape, np.int32)
    spans = np.empty((4 * crowns.window.height + 4, 3), np.int64)
    kernels.mark_fronds(places, plant, offsets[whole], spans, crowns.labels, labels)
    frond_id = np.arange(len(plant)) - np.searchsorted(plant, plant) + 1
    tip = kernels.CORNERS // 2
    return Fronds(labels, plant, frond_id, np.degrees(azimuths[:, tip]) % 360, distances_m[:, tip], outlines)
