"""Which of a flight's cells are the crop."""

from dataclasses import dataclass

import numpy as np

from survey.core.notes import Notes
from survey.engine.area_tiles import PARTS_ACROSS, MeasuredAreas
from survey.plants.areas.cell_looks import CellLooks
from survey.plants.areas.cell_map import CellMap
from survey.plants.areas.cells import LEAST_COVER, is_bare, looks_ripe, with_dead_patches
from survey.plants.areas.first_look import CanopySample
from survey.plants.areas.other_ground import KnownCells, OtherGround, find_other_ground

_RIPE = (
    "Few leaves are green or yellow. A dry crop can look like bare soil, so all the field is mapped, and its cover "
    "may be too low."
)
_BARE = (
    "No canopy shows, green or dry. This is bare soil, or a crop that is too dry to tell from it, so no cell is called "
    "unusual. If a crop stands here, label some of its cells."
)
_BARE_MIDDLE = (
    "The middle of the flight shows no canopy, so only the green ground around it is mapped. If that is the crop, "
    "label some of it. If the crop is in the middle, label it there or draw a boundary around it."
)
_DOUBTFUL = (
    "{:.0%} of the cells lie at the side of the flight and look unlike the crop. They may be sick crop, but also grass "
    "or another crop, so they are not treated. If they are the crop, label some of them or draw a boundary."
)
# As a share of the deepest cell's distance from the edge of the flight, and of the cells that are as deep.
_MIDDLE, _MOST_CANOPY_IN_BARE_MIDDLE = 0.5, 0.25


@dataclass(frozen=True, eq=False)
class CropCells:
    """is_other: trees, and the ground beyond the field.
    is_doubtful: it is mapped, but may be grass or another crop.
    doubt: a sentence for the user, if the crop may stand elsewhere in the flight.
    """

    is_crop: np.ndarray
    is_other: np.ndarray
    is_doubtful: np.ndarray
    doubt: str | None = None


def find_crop_cells(
    cells: CellMap,
    measured: MeasuredAreas,
    sample: CanopySample,
    known: KnownCells | None,
    has_labels_today: bool,
    notes: Notes,
) -> CropCells:
    """`known` is None where a boundary says which ground is the field."""
    is_leafy, nowhere = measured.cover >= LEAST_COVER, np.zeros(len(cells.places), bool)
    other = OtherGround(nowhere, nowhere) if known is None else OtherGround.of_woods(known)
    if measured.job.alleys is not None or other.is_left_out.all():
        return CropCells(is_leafy & measured.has_spectrum & ~other.is_left_out, other.is_left_out, nowhere)
    if known is not None:
        other = find_other_ground(cells, _looks(measured, sample), known)
    is_field = ~other.is_left_out
    is_crop = is_field & measured.has_spectrum
    living_cover = measured.cover - measured.dry_cover
    is_ripe = looks_ripe(living_cover[is_field], measured.spectra[is_field], sample.scene.bands)
    if not is_ripe or (not is_leafy.any() and sample.is_blank):
        is_crop &= with_dead_patches(cells, is_leafy & is_field)
    elif is_bare(measured.cover[is_field]) and not has_labels_today:
        notes.alert(_BARE, bars="treatment")
    else:
        notes.advise(_RIPE)
    is_doubtful = other.is_doubtful & is_crop
    if is_doubtful.any():
        notes.warn(_DOUBTFUL.format(max(is_doubtful.sum() / is_crop.sum(), 0.01)))
    doubt = _BARE_MIDDLE if known is not None and _has_bare_middle(cells, is_crop) else None
    return CropCells(is_crop, other.is_left_out, is_doubtful, doubt)


def _has_bare_middle(cells: CellMap, is_crop: np.ndarray) -> bool:
    is_middle = cells.depths > _MIDDLE * cells.depths.max()
    return bool(is_crop.any() and is_crop[is_middle].mean() < _MOST_CANOPY_IN_BARE_MIDDLE)


def _looks(measured: MeasuredAreas, sample: CanopySample) -> CellLooks:
    by_part = (-1, PARTS_ACROSS, PARTS_ACROSS)
    return CellLooks(
        spectra=measured.spectra,
        bands=sample.scene.bands,
        brightness=measured.brightness.reshape(by_part),
        is_leafy=(2 * measured.leaf_pixels > measured.pixels).reshape(by_part),
        grain=measured.grain,
        has_canopy=measured.cover >= LEAST_COVER,
    )
