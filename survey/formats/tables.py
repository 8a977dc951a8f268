"""Tables as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from statistics import fmean, multimode
from typing import NamedTuple

import numpy as np
import pandas as pd

from survey.core.errors import InputError
from survey.core.notes import listed
from survey.formats.names import UNREAD_WORKBOOK_SUFFIXES, plain
from survey.formats.numbers import shown_decimal_mark
from survey.formats.text import MEGABYTE, read_text
from survey.formats.workbooks import read_sheets

TABLE_LIMIT_MB = 256
MAX_CELLS = 30_000_000
HEADER_SEARCH_ROWS = 50

_COORDINATE_NAME = re.compile(
    r"(?:(?:gps|location|geopoint|coordinates)_?)*(?:(?P<lat>lat|latitude|latitud|lintang)|lon|long|lng|longitude|longitud|bujur)"
    r"(?:_(?:deg|degrees|dd|decimal|wgs_?84|n|e))*"
)
# The wrapping that stops a spreadsheet from taking a cell for a formula or a number.
_GUARDED = re.compile(r"""^(?:'([-+=@\d][^']*)|="(.*)")$""")
# Radians are left out: a row that says so must not be lost unseen.
_UNIT_WORDS = {"", "-", "m", "deg", "degrees", "°", "s", "nm"}
_TOTAL_WORDS = {"total", "totals", "grand total", "sum"}


class _Header(NamedTuple):
    """The header row that one delimiter gives. The delimiter with the highest `fit` is the table's."""

    delimiter: str
    line: int
    cells: list[str]
    fit: tuple[float, ...]


class Cells(NamedTuple):
    """A table as it was written: its header, and (rows, columns) stripped text with each row's line number."""

    path: Path
    header: list[str]
    rows: np.ndarray
    lines: list[int]
    decimal_mark: str | None


def read_table(
    source: Path | pd.DataFrame, expect: Collection[str] = (), aliases: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Delimited text, a workbook or a DataFrame as stripped text, "" where a cell is empty, indexed by line number.

    Headers go through `column_name`, then `aliases`. Whether the expected columns are all there is for the caller to
    check.
    """
    aliases = aliases or {}
    known = {*expect, *(name for name in aliases if aliases[name] in expect)}
    return named_columns(read_cells(source, known), expect, aliases)


def read_cells(source: Path | pd.DataFrame, known: Collection[str] = ()) -> Cells:
    """Without title, empty, units and total rows, and repeats of the header.

    The header is the row that names the most `known` columns; failing that, the first row about as full as those below.
    """
    path = source_name(source)
    with _long_cells():
        text, header = _choose_sheet(_texts(source), set(known), path)
        width = len(header.cells)
        if max(text.count(header.delimiter), width * text.count("\n")) > MAX_CELLS:
            raise InputError(path, f"it has more than the limit of {MAX_CELLS:,} cells", "Split the table.")
        rows = _data_rows(text, header, path)
    cells = np.array(list(rows.values()), object).reshape(-1, width)
    decimal_mark = shown_decimal_mark(islice(cells.flat, 20_000), "," if header.delimiter == ";" else None)
    # A workbook's true numbers have a point, whatever its text cells show.
    is_workbook = path.suffix.lower() == ".xlsx" and header.delimiter == "\t"
    return Cells(path, header.cells, cells, list(rows), None if is_workbook else decimal_mark)


def named_columns(cells: Cells, expect: Collection[str] = (), aliases: Mapping[str, str] | None = None) -> pd.DataFrame:
    """The table that `read_table` gives."""
    names = [(aliases or {}).get(name, name) for name in map(column_name, cells.header)]
    kept = _distinct_columns(names, cells.rows, expect, cells.path)
    lines = pd.Index(cells.lines, name="line")
    table = pd.DataFrame(cells.rows[:, list(kept.values())], lines, list(kept), dtype=object)
    table.attrs["decimal_mark"] = cells.decimal_mark
    return table


def source_name(source: Path | pd.DataFrame) -> Path:
    """What messages call a table."""
    return source if isinstance(source, Path) else Path("the table")


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    """`Plant ID` as `plant_id`, `Accuracy (m)` as `accuracy_m`, `Latitude` as `lat`, `450,5 nm` as `450.5_nm`."""
    name = "_".join(re.findall(r"(?:[^\W_]|(?<=\d)[.,](?=\d))+", plain(header))).replace(",", ".")
    if coordinate := _COORDINATE_NAME.fullmatch(name):
        return "lat" if coordinate["lat"] else "lon"
    return "plant_id" if name == "plantid" else name


@contextmanager
def _long_cells() -> Iterator[None]:
    """One cell may hold a whole outline as WKT."""
    before = csv.field_size_limit(TABLE_LIMIT_MB * MEGABYTE)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _texts(source: Path | pd.DataFrame) -> dict[str, str]:
    """The text of each sheet. Only a workbook has several."""
    if not isinstance(source, Path):
        return {"": source.convert_dtypes().to_csv(index=any(source.index.names), lineterminator="\n")}
    if source.suffix.lower() in UNREAD_WORKBOOK_SUFFIXES:
        raise InputError(source, "this kind of workbook is not read", "Save it as .xlsx or CSV.")
    return read_sheets(source) if source.suffix.lower() == ".xlsx" else {"": read_text(source, TABLE_LIMIT_MB)}


def _choose_sheet(texts: dict[str, str], known: set[str], path: Path) -> tuple[str, _Header]:
    """The one sheet with the known columns. A key or a summary beside it has at most one of them."""
    headers = {}
    for sheet, text in texts.items():
        if found := [header for delimiter in "\t;,|" if (header := _find_header(text, delimiter, known))]:
            headers[sheet] = max(found, key=lambda header: header.fit)
    if not headers:
        raise InputError(path, "it holds no table", "Give a CSV file with a header row.")
    needed = min(2, max(header.fit[0] for header in headers.values()))
    fitting = [sheet for sheet, header in headers.items() if header.fit[0] >= needed]
    fitting = [sheet for sheet in fitting if len(headers[sheet].cells) > 1] or fitting
    if len(fitting) > 1:
        cause = f"more than one of its sheets could be meant: {listed(fitting)}"
        raise InputError(path, cause, "Put the rows on one sheet, or hide the sheets that are not to be used.")
    return texts[fitting[0]], headers[fitting[0]]


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with the number of its first line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    may_be_guarded = "'" in text or "=" in text
    line = 1
    for row in reader:
        cells = list(map(str.strip, row))
        if may_be_guarded:
            cells = [_GUARDED.sub(r"\1\2", cell) if cell[:1] in "'=" else cell for cell in cells]
        if any(cells) and not cells[0].lower().startswith(("sep=", "```")):
            yield line, cells
        line = reader.line_num + 1


def _find_header(text: str, delimiter: str, known: set[str]) -> _Header | None:
    try:
        rows = dict(islice(_rows(text[:4_000_000], delimiter), HEADER_SEARCH_ROWS))
    except csv.Error:
        return None
    if not rows:
        return None
    named = {line: len(known.intersection(map(column_name, row[:200]))) if known else 0 for line, row in rows.items()}
    line = max(named, key=lambda line: named[line])
    if not named[line]:
        filled = {line: sum(map(bool, row)) for line, row in rows.items()}
        usual = max(multimode(filled.values()))
        line = next((line for line in rows if filled[line] >= usual and not rows[line][0].startswith("# ")), line)
    cells = rows[line]
    # Decimal commas can split the rows of a semicolon table evenly, but they leave its header whole.
    is_split_fully = not re.search("[\t;]", "".join(cells))
    evenness = fmean(len(row) == len(cells) > 1 for below, row in rows.items() if below >= line)
    return _Header(delimiter, line, cells, (named[line], is_split_fully, len(cells) > 1, -line, evenness))


def _data_rows(text: str, header: _Header, path: Path) -> dict[int, list[str]]:
    """The rows below the header, each as wide as it."""
    try:
        # No text holds a NUL, so this last row stands alone unless a quotation swallows it.
        *rows, (last_line, last_row) = _rows(f"{text}\n\0", header.delimiter)
    except csv.Error as error:
        raise InputError(path, f"it is not a well-formed table: {error}", "Check its quotation marks.") from None
    if last_row != ["\0"]:
        raise InputError(path, f"a quotation mark on line {last_line} is never closed", "Close it, or remove it.")
    rows = [(line, row) for line, row in rows if line > header.line and row != header.cells]
    if len(rows) > 1 and all(cell.strip("()[]").lower() in _UNIT_WORDS for cell in rows[0][1]):
        del rows[0]
    if rows and rows[-1][1][0].rstrip(":").lower() in _TOTAL_WORDS:
        del rows[-1]
    width = len(header.cells)
    for line, row in rows:
        if any(row[width:]):
            cause = f"line {line} has {len(row)} cells, but the header on line {header.line} has {width}"
            remedy = f"Put quotes round any value with a {header.delimiter!r} in it, or add the header."
            raise InputError(path, cause, remedy)
        del row[width:]
        row += [""] * (width - len(row))
    return dict(rows)


def _distinct_columns(names: list[str], cells: np.ndarray, expect: Collection[str], path: Path) -> dict[str, int]:
    """Each name's column. An empty column gives way to another of its name."""
    kept: dict[str, int] = {}
    for index, name in enumerate(names):
        is_filled, matters = any(cells[:, index]), name in expect or not expect
        if not name:
            kept |= {f"unnamed_{index + 1}": index} if is_filled else {}
        elif name not in kept or not any(cells[:, kept[name]]):
            kept[name] = index
        elif is_filled and matters and (cells[:, index] != cells[:, kept[name]]).any():
            cause = f"columns {kept[name] + 1} and {index + 1} are both `{name}`, and they differ"
            raise InputError(path, cause, "Remove or rename one of them.")
    return kept
