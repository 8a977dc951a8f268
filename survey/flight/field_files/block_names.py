"""Which columns of a boundary name its blocks and its plots."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

PLOT_COLUMNS = ("plot_id", "plotid", "plot", "plot_name", "plotname", "plot_no", "plot_number")
ONLY_BLOCK_COLUMNS = ("block", "block_name", "block_id", "blok")
BLOCK_COLUMNS = (*ONLY_BLOCK_COLUMNS, "name", "plot", "plot_id", "plotid", *PLOT_COLUMNS[3:], "id", "label", "fid")
REPLICATE_COLUMNS = (*ONLY_BLOCK_COLUMNS, "rep", "replicate", "replication")
LONGEST_NAME = 40

_NAMING_HEADING = re.compile(
    r"name|nama|naam|nom|field|block|blok|bloc|bloque|paddock|parcel|plot|(?<![a-z])lote?(?![a-z])|talh|petak|schlag"
    r"|perceel|cuartel|quadra|code|kode|codigo"
)
_MEASURE_HEADING = re.compile(r"area|luas|(?<![a-z])ha(?![a-z])|hect|acre|leng|perim|size|year|date|count|yield")
_OTHERS_HEADING = re.compile(r"farm|owner|client|grower|estate|crop|variet|user|file|layer")
# A decimal, a date, a program's own key, a path or markup.
_NO_NAME = re.compile(
    r"-?\d+[.,]\d{3,}|\d{4}[-/]\d\d[-/]\d\d.*|\d+/\d+/\d+|\{?[0-9a-f-]{32,}\}?|.*(://|\\|<).*|true|false", re.I
)
# What Google Earth calls a shape that was given no name.
_UNTITLED = re.compile(r"(untitled (polygon|path|placemark)|polygon|path)", re.IGNORECASE)


def name_texts(texts: pd.DataFrame) -> pd.DataFrame:
    """The columns that could hold names, those of `BLOCK_COLUMNS` first."""
    if "name" in texts:
        texts = texts.assign(name=texts["name"].mask(texts["name"].str.fullmatch(_UNTITLED), ""))
    others = [name for name in texts if name not in BLOCK_COLUMNS and _holds_names(name, texts[name])]
    others += [name for name in REPLICATE_COLUMNS if name in texts and name not in (*BLOCK_COLUMNS, *others)]
    return texts[[name for name in BLOCK_COLUMNS if name in texts and (texts[name] != "").any()] + others]


def block_naming(texts: pd.DataFrame) -> list[str]:
    """The column, if any, of `name_texts` that names the blocks."""
    usual = next((name for name in texts if name in BLOCK_COLUMNS), None)
    others = [name for name in texts if name not in BLOCK_COLUMNS]
    headed = sorted(filter(_is_headed_as_names, others), key=lambda name: -texts[name].nunique())
    if usual is None:
        distinct = [name for name in others if _is_distinct(texts[name])]
        telling = [name for name in headed if texts[name].nunique() > 1 or len(texts) == 1]
        return (telling or distinct or headed)[:1]
    is_one_name = len(texts) > 1 and texts[usual].nunique() == 1
    only_counts = usual in ("id", "fid") and texts[usual].str.fullmatch(r"\d*").all()
    if usual not in ONLY_BLOCK_COLUMNS and (is_one_name or only_counts):
        better = [name for name in headed if texts[name].nunique() > 1 or len(texts) == 1]
        # ArcGIS gives every new shape the id 0.
        better += [name for name in texts if is_one_name and only_counts and _is_distinct(texts[name])]
        return (better or [usual])[:1]
    return [usual]


def plot_naming(texts: pd.DataFrame) -> list[str]:
    """The columns that name a plot. Plot numbers may start again in each block."""
    plots, blocks = ([name for name in kind if name in texts] for kind in (PLOT_COLUMNS, REPLICATE_COLUMNS))
    choices = [[name] for name in plots or [*block_naming(texts), *texts]]
    choices += [[block, plot] for plot in plots for block in blocks]
    # An outline round the trial has no plot number.
    named = texts[(texts[plots] != "").any(axis=1)] if plots else texts
    return next((choice for choice in choices if not named.duplicated(choice).any()), plots[:1])


def names_from(texts: pd.DataFrame, columns: list[str]) -> list[str]:
    """A polygon without a name is known by its place in the file."""
    # A Mac may store an accent apart from its letter.
    names = [unicodedata.normalize("NFC", "-".join(filter(None, parts))) for parts in texts[columns].to_numpy()]
    prefix = "unnamed " if any(names) else ""
    return [name or f"{prefix}{number}" for number, name in enumerate(names, 1)]


def _holds_names(heading: str, cells: pd.Series) -> bool:
    """Short texts for at least half the polygons. Bare numbers need a heading that says they are names."""
    filled = cells[cells != ""]
    if 2 * len(filled) < len(cells) or filled.str.len().max() > LONGEST_NAME or filled.str.fullmatch(_NO_NAME).any():
        return False
    if filled.str.fullmatch(r"[-\d.,]+ ?(ha|ac|m2|m)?").all():
        return _is_headed_as_names(heading) and not _MEASURE_HEADING.search(heading)
    return True


def _is_headed_as_names(heading: str) -> bool:
    return bool(_NAMING_HEADING.search(heading)) and not _OTHERS_HEADING.search(heading)


def _is_distinct(cells: pd.Series) -> bool:
    return cells[cells != ""].is_unique
