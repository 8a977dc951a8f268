"""Encodes the plants and their fronds, a run of the table's rows on each worker. The client only joins the parts."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from survey.core.files import whole_file
from survey.core.grid import Grid
from survey.engine.crops import TilePixels
from survey.engine.frond_table import FrondSource, Palms, palms_in_parts
from survey.field.survey import Survey
from survey.outputs.layers import EncodedPart, UnitRows, encode_fronds, encode_units

# Parts follow the table and not the tiles, so that the files do not depend on the tiles' size.
PLANTS_A_PART = 2500
PALMS_A_PART = 1000


@dataclass(frozen=True, eq=False)
class _Job:
    grid: Grid
    fronds: FrondSource | None
    folder: Path


def encode_layers(
    pixels: TilePixels, survey: Survey, folder: Path
) -> tuple[Iterator[EncodedPart], Iterator[EncodedPart]]:
    """The parts of the units' layer and of the fronds'. They wait in `folder` until they are asked for."""
    units, fronds = survey.units, FrondSource.of(pixels, survey)
    job = _Job(units.grid, fronds, folder)
    # A flight without plants still has the layer.
    starts = range(0, max(len(units), 1), PLANTS_A_PART)
    work: list[UnitRows | Palms] = [UnitRows.of(units, slice(start, start + PLANTS_A_PART)) for start in starts]
    work += [] if fronds is None else palms_in_parts(pixels, survey, PALMS_A_PART)
    files = pixels.runner.map("encode", _encode_part, job, list(enumerate(work)))
    return _read_parts(files[: len(starts)]), _read_parts(files[len(starts) :])


def _encode_part(job: _Job, work: tuple[int, UnitRows | Palms]) -> Path | None:
    number, rows = work
    if isinstance(rows, UnitRows):
        part = encode_units(rows, job.grid)
    else:
        assert job.fronds is not None
        part = encode_fronds(*job.fronds.table(rows), job.grid)
        if not part.geojson:
            return None
    path = job.folder / f"part-{number}"
    with whole_file(path) as draft:
        draft.write_bytes(pickle.dumps(part, pickle.HIGHEST_PROTOCOL))
    return path


def _read_parts(files: list[Path | None]) -> Iterator[EncodedPart]:
    for path in filter(None, files):
        # This run has just written it, in a folder that it emptied first.
        part = pickle.loads(path.read_bytes())
        path.unlink()
        yield part
