"""What `train`, `predict`, `evaluate` and `bands` read: spectra tables, photos, cubes, scans and flights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from threadpoolctl import threadpool_limits

from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.core.threads import using_threads
from survey.flight.config import load_settings
from survey.flight.folder import list_files
from survey.formats.tables import source_name
from survey.models.dataset import Dataset, join_datasets
from survey.models.model import Model
from survey.outputs.destination import refuse_inside, refuse_replacing
from survey.samples.columns import ColumnChoice
from survey.samples.photo_folder import labels_file, sample_files
from survey.samples.reading import Source, only_table, source_kind, store_labelled
from survey.samples.spool import SampleStore

Sources: TypeAlias = str | Path | pd.DataFrame | Iterable[str | Path | pd.DataFrame]

_REMEDY = "Give a flight, a table of spectra, or a folder of photos, cubes or spectrometers' scans."


@contextmanager
def open_sources(sources: Sources, options: Mapping[str, Any]) -> Iterator[list[Source]]:
    """Tell what each source is, and keep to the first one's `workers` inside the block. No pixel is read."""
    distinct: dict[Path | int, Path | pd.DataFrame] = {}
    for source in [sources] if isinstance(sources, str | PathLike | pd.DataFrame) else sources:
        if isinstance(source, pd.DataFrame):
            distinct[id(source)] = source
        elif isinstance(source, str | PathLike):
            distinct[Path(source).resolve()] = Path(source)
        else:
            remedy = f"{_REMEDY} Put an array in a DataFrame whose columns are its wavelengths."
            raise InputError("SOURCE", "it is neither a path nor a DataFrame", remedy)
    if not distinct:
        raise InputError("SOURCE", "none was given", _REMEDY)
    opened = [_open(source, options) for source in distinct.values()]
    workers = opened[0].settings.workers
    with using_threads(workers), threadpool_limits(workers):
        yield opened


def read_options(path: Path | None, options: Mapping[str, Any]) -> tuple[Settings, ColumnChoice, bool]:
    """The settings of the source at `path`, the columns that were named, and whether to split objects."""
    # The command line gives an empty tuple for an option that was not typed.
    given: dict[str, Any] = {
        name: value for name, value in options.items() if not isinstance(value, tuple | list) or value
    }
    by = given.pop("by", None) or ()
    headings = (by,) if isinstance(by, str) else tuple(by)
    columns = ColumnChoice(given.pop("label_column", None), given.pop("group_column", None), headings)
    split_objects = bool(given.pop("split_objects", False))
    return load_settings(path, given), columns, split_objects


def _open(source: Path | pd.DataFrame, options: Mapping[str, Any]) -> Source:
    if isinstance(source, pd.DataFrame):
        return Source(source_name(source), "table", [], *read_options(None, options), frame=source)
    if not source.exists():
        raise InputError(source, "there is no such file or folder", "Check the path.")
    settings, columns, split_objects = read_options(source, options)
    files = list_files(source) if source.is_dir() else [source]
    if source.is_dir() and (table := only_table(source, files)):
        source, files = table, [table]
    return Source(source, source_kind(source, files, settings), files, settings, columns, split_objects)


def refuse_overwriting(out: Path, sources: Sequence[Source], *other_inputs: Path) -> None:
    """Refuse an output file that would replace an input, or lie in a flight folder."""
    inputs: list[Path | None] = list(other_inputs)
    for source in sources:
        if source.kind == "flight":
            refuse_inside(out, source.path)
        inputs += [source.path, labels_file(source.path, source.files), *source.settings.input_files]
        inputs += sample_files(source.files)
    refuse_replacing(out, inputs)


def labelled_dataset(
    sources: Sequence[Source], notes: Notes, means_only: bool = False, model: Model | None = None
) -> Dataset:
    """The labelled samples of all the sources. `means_only` spares flights' pixels, and `model` is one to test."""
    means_only = means_only and all(source.kind == "flight" for source in sources)
    store, parts = SampleStore(), []
    for source in sources:
        if source.kind == "flight":
            from survey.commands.flight_source import flight_dataset

            part = flight_dataset(source.path, source.settings, notes, means_only, model)
            for sample in part.samples:
                store.add(sample)
            parts.append(replace(part, samples=()))
        else:
            found = store_labelled(source, store, len(sources) > 1, notes)
            parts.append(Dataset((), found.labels, found.groups, found.columns, source=str(source.path)))
    return join_datasets(parts, [str(source.path) for source in sources], store)
