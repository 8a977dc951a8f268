"""Numbers and coordinates, as people write them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from survey.core.errors import InputError
from survey.core.notes import listed

if TYPE_CHECKING:
    import pandas as pd

_EMPTY = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\N{EN DASH}", "\N{EM DASH}"}
_UNITS = {"m": "m", "s": "s", "ms": "ms", "nm": "nm"}
_PLAIN_SIGNS = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH FULL STOP}"
    "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}",
    "---.   ",
)
# A number with each decimal mark. The other mark, a space or an apostrophe may part its thousands.
_WITH_MARK = {
    mark: re.compile(
        rf"([-+] ?)?(?=[.,]?\d)(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
_SWAP_MARKS = str.maketrans(",.", ".,")
_FOR_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
# Minutes and seconds have two digits at most, so `700 010` is a number of metres.
_PART = r"\d\d?(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"(?P<before>[NSEW-])?\s*(?P<degrees>\d*{_PART})"
    rf"(?:[°º:\s]+(?P<minutes>{_PART})(?:['\u2032\u2019:\s]+(?P<seconds>{_PART}))?)?"
    r"[°º'\"\u2032\u2033\u2019\u201d\s]*(?P<after>[NSEW])?"
)


def number(text: str | None, decimal_mark: str | None = None) -> float | None:
    """The finite number that a text is, or None. `1,234` is none unless `decimal_mark` says what the comma means."""
    try:
        value = float(text or "")
        if decimal_mark != ",":
            return value if math.isfinite(value) else None
    except ValueError:
        pass
    readings = _readings(text or "")
    if len(set(readings.values())) > 1:
        return readings.get(decimal_mark or "")
    return next(iter(readings.values()), None)


def shown_decimal_mark(texts: Iterable[str], default: str | None) -> str | None:
    """The mark that numbers show to be decimal; None if they show both. 1,234 shows nothing, and 1,23 the comma."""
    fitting = (_fitting_marks(text.translate(_PLAIN_SIGNS)) for text in set(texts))
    shown = {marks[0] for marks in fitting if len(marks) == 1}
    if len(shown) > 1:
        return None
    return shown.pop() if shown else default


def numbers(table: pd.DataFrame, column: str, path: Path, allow_empty: bool = True) -> np.ndarray:
    """A column as float64, NaN where a cell is empty or says so (`NA`). Any other cell that is no number is refused.

    Decimal commas and thousands marks are read where the table shows which is which. `lon` and `lat` may also be in
    degrees, minutes and seconds, with a hemisphere.
    """
    if column not in table:
        cause = f"it has no `{column}` column, only {listed([str(name) for name in table.columns], 12)}"
        raise InputError(path, cause, f"Name that column `{column}` in the header row.")
    table_mark = table.attrs.get("decimal_mark")
    with suppress(ValueError, TypeError, AttributeError):
        cells = table[column].to_numpy(object)
        # Plain numbers take this quick way. Among decimal commas, one with a point is not plain.
        if table_mark == ",":
            cells = np.array([cell.translate(_SWAP_MARKS) for cell in cells], object)
        values = cells.astype(float)
        if np.isfinite(values).all():
            return values
    texts = table[column].astype("string").fillna("").str.strip().tolist()
    mark = shown_decimal_mark(texts, table_mark)
    values = np.full(len(texts), np.nan)
    for row, text in enumerate(texts):
        try:
            if text.lower() not in _EMPTY:
                values[row] = _degrees(text, column) if column in ("lon", "lat") else _quantity(text, column, mark)
            elif not allow_empty:
                raise ValueError("is empty")
        except ValueError as error:
            cause = f"`{column}` on line {table.index[row]} {error}" + (f": {text[:40]!r}" if text else "")
            raise InputError(path, cause, "Write a plain number there, such as 1234.5.") from None
    return values


def _fitting_marks(text: str) -> list[str]:
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(text)]


def _readings(text: str) -> dict[str, float]:
    """The text's value with each decimal mark that makes a number of it."""
    text = text.translate(_PLAIN_SIGNS).strip()
    readings = {mark: float(text.translate(_FOR_PYTHON[mark])) for mark in _fitting_marks(text)}
    return {mark: value for mark, value in readings.items() if math.isfinite(value)}


def _quantity(text: str, column: str, mark: str | None) -> float:
    """A cell may repeat the unit in its column's name."""
    text = text.removesuffix(_UNITS.get(column.rpartition("_")[2], "deg")).removesuffix("°")
    value = number(text, mark)
    if value is None:
        raise ValueError("could have a decimal comma or a thousands comma" if _readings(text) else "is not a number")
    return value


def _degrees(text: str, column: str) -> float:
    """No coordinate reaches a thousand, so a lone comma or point is always decimal."""
    match = _ANGLE.fullmatch(text.upper().translate(_PLAIN_SIGNS).removeprefix("+")[:60])
    if match is None:
        return _quantity(text, column, ",")
    parts = match.group("degrees", "minutes", "seconds")
    degrees, minutes, seconds = (float((part or "0").replace(",", ".")) for part in parts)
    side = (match["before"] or "") + (match["after"] or "")
    if len(side) > 1 or max(minutes, seconds) >= 60:
        raise ValueError("is not an angle")
    if side in (("E", "W") if column == "lat" else ("N", "S")):
        raise ValueError("has the other coordinate's hemisphere, so latitude and longitude may be swapped")
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if side in ("-", "S", "W") else 1)
