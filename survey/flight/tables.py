"""Tables as spreadsheets and people save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from survey.core.errors import InputError
from survey.flight.text import listed, plain, read_text

TABLE_LIMIT_MB = 256
MAX_CELLS = 30_000_000
HEADER_SEARCH_ROWS = 50

_DELIMITERS = ("\t", ";", ",", "|")
_COORDINATE_NAME = re.compile(
    r"(?:gps_?)?(?:(?P<lat>lat|latitude|latitud|lintang)|lon|long|lng|longitude|longitud|bujur)"
    r"(?:_(?:deg|degrees|dd|decimal|wgs_?84|n|e))*"
)
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\N{EN DASH}", "\N{EM DASH}"}
_NUMBER_SIGNS = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}", "--", " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
)
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    ".": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"),
}
_PART = r"\d+(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"(?P<before>[NSEW-])?\s*(?P<degrees>{_PART})(?:[°º:\s]+(?P<minutes>{_PART})(?:['\u2032\u2019:\s]+(?P<seconds>{_PART}))?)?"
    r"[°º'\"\u2032\u2033\u2019\u201d\s]*(?P<after>[NSEW])?"
)
# Radians are left out: a row that says so must not be lost unseen.
_UNIT_WORDS = {"", "-", "m", "deg", "degrees", "°", "s", "nm"}
_TOTAL_WORDS = {"total", "totals", "grand total", "sum"}
_UNITS = {"m": "m", "deg": "°|deg", "s": "s", "ms": "ms", "nm": "nm"}


def read_table(path: Path, expect: Collection[str] = (), aliases: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A delimited text file as stripped text, "" where a cell is empty, indexed by line number.

    Headers go through `column_name`, then `aliases`. The header is the first row that names a column in `expect`;
    failing that, the first row about as full as the rows below it. Title, empty, units and total rows and repeats of
    the header are dropped. Whether the expected columns are all there is for the caller to check.
    """
    text = read_text(path, TABLE_LIMIT_MB)
    if sum(map(text.count, (*_DELIMITERS, "\n"))) > MAX_CELLS:
        raise InputError(path, f"it has more than the limit of {MAX_CELLS:,} cells", "Split the table.")
    aliases = aliases or {}
    delimiter, header_line = _find_header(text, {*expect, *(name for name in aliases if aliases[name] in expect)}, path)
    try:
        rows = {line: row for line, row in _rows(text, delimiter, strict=True) if line >= header_line}
    except csv.Error as error:
        raise InputError(path, f"it is not a well-formed table: {error}", "Close the quotation mark there.") from None
    written = rows.pop(header_line)
    names = [aliases.get(name, name) for name in map(column_name, written)]
    body = {line: row for line, row in rows.items() if row != written}
    _drop_units_and_total(body)
    for line, row in body.items():
        if any(row[len(names) :]):
            cause = f"line {line} has {len(row)} cells, but the header on line {header_line} has {len(names)}"
            raise InputError(path, cause, f"Put quotes round any value with a {delimiter!r} in it, or add the header.")
        row[:] = [*row, *[""] * (len(names) - len(row))][: len(names)]
    cells = np.array(list(body.values()), object).reshape(len(body), len(names))
    kept = _distinct_columns(names, cells, expect, path)
    table = pd.DataFrame(cells[:, list(kept.values())], pd.Index(list(body), name="line"), list(kept), dtype=object)
    marks = _decimal_marks(islice(cells.flat, 20_000))
    table.attrs["decimal_mark"] = marks.pop() if len(marks) == 1 else "," if delimiter == ";" and not marks else None
    return table


def column_name(header: str) -> str:
    """`Plant ID` as `plant_id`, `Accuracy (m)` as `accuracy_m`, `Latitude` as `lat`, `450,5 nm` as `450.5_nm`."""
    name = "_".join(re.findall(r"(?:[^\W_]|(?<=\d)[.,](?=\d))+", plain(header))).replace(",", ".")
    if coordinate := _COORDINATE_NAME.fullmatch(name):
        return "lat" if coordinate["lat"] else "lon"
    return "plant_id" if name == "plantid" else name


def numbers(table: pd.DataFrame, column: str, path: Path, allow_empty: bool = True) -> np.ndarray:
    """A column as float64, NaN where a cell is empty or says so (`NA`). Any other cell that is no number is refused.

    Decimal commas and thousands marks are read where the table shows which is which. `lon` and `lat` may also be in
    degrees, minutes and seconds, with a hemisphere.
    """
    if column not in table:
        cause = f"it has no `{column}` column, only {listed([str(name) for name in table.columns], 12)}"
        raise InputError(path, cause, f"Name that column `{column}` in the header row.")
    cells = table[column].to_numpy(object)
    table_mark = table.attrs.get("decimal_mark")
    if table_mark != ",":
        try:
            if np.isfinite(values := cells.astype(float)).all():
                return values
        except (ValueError, TypeError):
            pass
    texts = ["" if pd.isna(cell) else str(cell).strip() for cell in cells]
    marks = _decimal_marks(texts)
    mark = marks.pop() if len(marks) == 1 else None if marks else table_mark
    values = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        try:
            if text.lower() not in _MISSING:
                values[index] = _degrees(text, column) if column in ("lon", "lat") else _number(text, mark, column)
            elif not allow_empty:
                raise ValueError("is empty")
        except ValueError as error:
            cause = f"`{column}` on line {table.index[index]} {error}" + (f": {text[:40]!r}" if text else "")
            raise InputError(path, cause, "Write a plain number there, such as 1234.5.") from None
    return values


def _rows(text: str, delimiter: str, strict: bool = False) -> Iterable[tuple[int, list[str]]]:
    """The rows that hold something, each with the number of its first line."""
    ending = "\0"
    reader = csv.reader(io.StringIO(f"{text}\n{ending}"), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        if row and row[-1].endswith(ending):
            if row != [ending] and strict:
                raise csv.Error(f"a quotation mark on line {line} is never closed")
            return
        cells = [_unguarded(cell) if cell[:1] in "'=" else cell for cell in map(str.strip, row)]
        if any(cells):
            yield line, cells
        line = reader.line_num + 1


def _drop_units_and_total(body: dict[int, list[str]]) -> None:
    if body and all(cell.strip("()[]").lower() in _UNIT_WORDS for cell in body[min(body)]) and len(body) > 1:
        del body[min(body)]
    if body and body[max(body)][0].rstrip(":").lower() in _TOTAL_WORDS:
        del body[max(body)]


def _unguarded(cell: str) -> str:
    """A cell without the wrapping that stops a spreadsheet from taking it for a formula or a number."""
    match = re.fullmatch(r"""'([-+=@\d][^']*)|="(.*)\"""", cell)
    return cell if match is None else match[1] or match[2]


def _find_header(text: str, expect: set[str], path: Path) -> tuple[str, int]:
    """The delimiter and the header's line. Of the delimiters, the one that gives the most even table wins."""
    candidates = []
    for delimiter in _DELIMITERS:
        try:
            rows = list(islice(_rows(text[:4_000_000], delimiter), HEADER_SEARCH_ROWS))
        except csv.Error:
            continue
        rows = [(line, row) for line, row in rows if not row[0].lower().startswith("sep=")]
        if not rows:
            continue
        filled = [sum(map(bool, row)) for _, row in rows]
        usual = max(Counter(filled).most_common(), key=lambda pair: (pair[1], pair[0]))[0]
        named = [len(expect.intersection(map(column_name, row[:200]))) if expect else 0 for _, row in rows]
        full = [
            index for index, count in enumerate(filled) if count >= usual and not rows[index][1][0].startswith("# ")
        ]
        start = named.index(max(named)) if any(named) else next(iter(full), 0)
        line, header = rows[start]
        evenness = np.mean([len(row) == len(header) for _, row in rows[start:]]) if len(header) > 1 else 0
        # Decimal commas can split the rows of a semicolon table evenly, but they leave its header whole.
        is_whole = not any(other in cell for cell in header for other in "\t;")
        candidates.append(((named[start], is_whole, len(header) > 1, -line, evenness), delimiter, line))
    if not candidates:
        raise InputError(path, "it holds no table", "Give a CSV file with a header row.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _distinct_columns(names: list[str], cells: np.ndarray, expect: Collection[str], path: Path) -> dict[str, int]:
    kept: dict[str, int] = {}
    for index, name in enumerate(names):
        if not name:
            kept |= {f"unnamed_{index + 1}": index} if any(cells[:, index]) else {}
        elif name not in kept or not any(cells[:, kept[name]]):
            kept[name] = index
        elif (
            any(cells[:, index]) and (cells[:, index] != cells[:, kept[name]]).any() and (name in expect or not expect)
        ):
            cause = f"columns {kept[name] + 1} and {index + 1} are both `{name}`, and they differ"
            raise InputError(path, cause, "Remove or rename one of them.")
    return kept


def _decimal_marks(texts: Iterable[str]) -> set[str]:
    """The marks that some number shows to be decimal. 1,234 shows nothing; 1,23 and 1.234,5 show the comma."""
    marks = set()
    for text in texts:
        text = text.translate(_NUMBER_SIGNS)
        fitting = [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(text)]
        if len(fitting) == 1 and len(text) > 1:
            marks.add(fitting[0])
    return marks


def _number(text: str, mark: str | None, column: str) -> float:
    unit = _UNITS.get(column.rpartition("_")[2], "°")
    text = re.sub(f"(?:{unit})$", "", text.translate(_NUMBER_SIGNS))
    if _THOUSANDS_OR_DECIMAL.fullmatch(text):
        if mark is None and "," in text:
            raise ValueError("could have a decimal comma or a thousands comma")
        mark = mark or "."
    else:
        mark = next((mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(text)), None)
    if mark is None or not re.match(r"[-+]?[.,]?\d", text):
        raise ValueError("is not a number")
    value = float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    if not np.isfinite(value):
        raise ValueError("is too large")
    return value


def _degrees(text: str, column: str) -> float:
    """No coordinate reaches a thousand, so a lone comma or point is always decimal."""
    match = _ANGLE.fullmatch(text.upper().replace("\N{MINUS SIGN}", "-").removeprefix("+")[:60])
    if match is None:
        return _number(text, ",", column)
    degrees, minutes, seconds = (
        float((match[part] or "0").replace(",", ".")) for part in ("degrees", "minutes", "seconds")
    )
    sides = (match["before"] or "") + (match["after"] or "")
    if len(sides) > 1 or max(minutes, seconds) >= 60:
        raise ValueError("is not an angle")
    if sides and sides in ("EW" if column == "lat" else "NS"):
        raise ValueError("has the other coordinate's hemisphere, so latitude and longitude may be swapped")
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if sides in ("-", "S", "W") else 1)
