"""Apply a disease model to samples."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from survey.commands.options import SampleOptions
from survey.commands.sources import Sources, open_sources, refuse_overwriting
from survey.core.notes import Notes
from survey.models.model import Model
from survey.models.predictor import predict_samples, sample_table
from survey.outputs.verdicts import write_verdicts
from survey.samples.reading import Source, all_samples


def predict(
    sources: Sources, model: str | Path | Model, out: str | Path | None = None, **options: Unpack[SampleOptions]
) -> pd.DataFrame:
    """One row a sample, also written to `out` as CSV. The table's `attrs["notes"]` says what was assumed.

    A source is a flight, a table or DataFrame of spectra, a photo, cube or spectrometer's scan, or a folder of those.
    """
    model, notes = Model.of(model), Notes()
    notes.warn(*model.cautions)
    with open_sources(sources, options) as opened:
        if out is not None:
            refuse_overwriting(Path(out), opened, Path(model.source))
        verdicts = pd.concat([_verdicts(model, source, notes) for source in opened])
    table = sample_table(verdicts, model.classes).reset_index(names="sample")
    if count := table["unfamiliar"].sum():
        notes.warn(f"{count} of {len(table)} samples are unlike anything in training, and are marked `unfamiliar`.")
    table.attrs["notes"] = notes.texts
    if out is not None:
        write_verdicts(table, Path(out))
    return table


def _verdicts(model: Model, source: Source, notes: Notes) -> pd.DataFrame:
    if source.kind == "flight":
        from survey.commands.flight_source import predict_flight

        return predict_flight(source.path, source.settings, model, notes).add_prefix(f"{source.path}#", axis="index")
    return predict_samples(model, all_samples(source, notes), notes, whole_of=source.path)
