"""A verdict for each cube or photo as it lands in a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

import pandas as pd

from survey.commands.options import SampleOptions
from survey.commands.sources import read_options
from survey.core.bands import RGB
from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.threads import using_threads
from survey.models.model import Model
from survey.models.predictor import predict_samples, sample_table
from survey.outputs.verdicts import VerdictLog
from survey.samples.arrivals import Arrival, Watcher
from survey.samples.cutting import read_samples


def watch(
    folder: str | Path,
    model: str | Path | Model,
    out: str | Path | None = None,
    once: bool = False,
    **options: Unpack[SampleOptions],
) -> Iterator[Arrival]:
    """Judge the photos or cubes in a folder, then those that arrive, without end; with `once`, only those there now.

    Verdicts are also appended to the CSV file `out`.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(folder, "there is no such folder", "Give the folder that the camera saves into.")
    model = Model.of(model)
    settings, _, split_objects = read_options(folder, options)

    def judge(path: Path) -> pd.DataFrame:
        with using_threads(settings.workers):
            verdicts = predict_samples(model, read_samples(path, settings, split_objects), Notes())
        return sample_table(verdicts, model.classes).reset_index(names="sample")

    arrivals = Watcher(folder, judge, only_photos=model.bands == RGB).arrivals(once)
    return arrivals if out is None else VerdictLog(Path(out), model).recording(arrivals)
