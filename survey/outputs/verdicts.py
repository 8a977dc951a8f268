"""The CSV files of `predict` and `watch`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from survey.core.errors import InputError
from survey.core.files import whole_file
from survey.models.model import Model
from survey.models.predictor import sample_columns
from survey.outputs.escaping import csv_text, write_csv
from survey.samples.arrivals import Arrival

DECIMALS = 6


def write_verdicts(table: pd.DataFrame, path: Path) -> None:
    with whole_file(path) as draft:
        write_csv(table.round(DECIMALS), draft)


class VerdictLog:
    """A CSV file that verdicts are added to, over any number of runs with one model's classes."""

    def __init__(self, path: Path, model: Model) -> None:
        self._path = path
        no_rows = pd.DataFrame(columns=["sample", *sample_columns(model.classes).values()])
        self._header = csv_text(no_rows, header=True).encode(errors="replace")
        if path.exists() and not (path.is_file() and self._begins_alike()):
            raise InputError(path, "it is not a table of verdicts with this model's classes", "Choose another --out.")
        path.parent.mkdir(parents=True, exist_ok=True)

    def recording(self, arrivals: Iterator[Arrival]) -> Iterator[Arrival]:
        """The arrivals, each once its verdicts are in the file."""
        for arrival in arrivals:
            if arrival.verdicts is not None:
                rows = csv_text(arrival.verdicts.round(DECIMALS), header=False).encode(errors="replace")
                with self._path.open("ab") as file:
                    file.write(rows if file.tell() else self._header + rows)
            yield arrival

    def _begins_alike(self) -> bool:
        with self._path.open("rb") as file:
            return file.read(len(self._header)) in (b"", self._header)
