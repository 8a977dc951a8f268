"""Which columns of a table of samples give their labels, their groups, and the headings to report results under."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.severity import SEVERITY
from survey.formats.severity_column import severity_labels
from survey.formats.tables import column_name

# From the surest names to the least sure. Two columns of one rank are ambiguous.
LABEL_NAMES = (
    ("label", "labels"),
    ("class", "class_name", "class_label", "classe", "clase"),
    ("type", "status", "state", "disease", "diagnosis", "condition", "health", "category", "target", "treatment"),
)
# From the widest unit to the narrowest: all the leaves of a plant stay together.
GROUP_WORDS = ("group", "plant", "tree", "palm", "vine", "pot", "fruit", "leaf", "specimen", "subject", "sample")
GROUND_WORDS = ("field", "site", "block", "plot")
FEWEST_GROUNDS = 5
MOST_VALUES = 30


@dataclass(frozen=True)
class ColumnChoice:
    """The columns that the user named. Those left out are found by their names."""

    label: str | None = None
    group: str | None = None
    by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Annotations:
    """For each sample, its label, its group and its value under each heading, or "" where it has none."""

    labels: list[str]
    groups: list[str]
    columns: dict[str, list[str]] = field(default_factory=dict)

    def take(self, rows: Sequence[int | None]) -> "Annotations":
        """Those of these rows. None stands for a sample that has no row."""

        def pick(values: list[str]) -> list[str]:
            return ["" if row is None else values[row] for row in rows]

        columns = {name: pick(values) for name, values in self.columns.items()}
        return Annotations(pick(self.labels), pick(self.groups), columns)


def expected_names(choice: ColumnChoice) -> set[str]:
    """Names by which to know a table's header row."""
    named = {column_name(name) for name in (choice.label, choice.group) if name}
    return named | {SEVERITY} | {name for rank in LABEL_NAMES for name in rank}


def annotate(table: pd.DataFrame, choice: ColumnChoice, path: Path, notes: Notes) -> Annotations:
    """`table` holds the columns that describe the samples, and none of their measurements."""
    label = _named(table, choice.label, path) if choice.label else _label_column(table, path)
    others = [name for name in table.columns if name != label]
    group = _named(table, choice.group, path) if choice.group else _group_column(table[others])
    most = min(MOST_VALUES, len(table) // 4)
    headings = [
        name for name in others if 2 <= table[name].nunique() <= most and (name != group or name in GROUND_WORDS)
    ]
    headings += [_named(table, name, path) for name in choice.by]
    labels, groups = [""] * len(table), [""] * len(table)
    if label:
        labels = severity_labels(table, path) if label == SEVERITY and _has_scores(table) else list(table[label])
        notes.assume(f"{path.name}: labels are from `{label}`.")
    if group:
        # Spelling must not put one plant on both sides of a split.
        groups = [" ".join(value.casefold().removesuffix(".0").split()) for value in table[group]]
        notes.assume(f"{path.name}: samples that share `{group}` are kept together when the model is tested.")
    return Annotations(labels, groups, {name: list(table[name]) for name in headings})


def _named(table: pd.DataFrame, written: str, path: Path) -> str:
    if (name := column_name(written)) not in table:
        others = listed(list(table), 12) or "none"
        cause = f"it has no column `{written}`; those that describe its samples are: {others}"
        raise InputError(path, cause, "Name one of those, or add the column.")
    return name


def _label_column(table: pd.DataFrame, path: Path) -> str | None:
    ranks: list[Sequence[str]] = [
        [name for name in rank if name in table and table[name].any()] for rank in LABEL_NAMES
    ]
    ranks.append([name for name in table if (table[name].str.casefold() == "healthy").any()])
    # A trial's `treatment` or `status` says how a sample was handled, and its score is what was found.
    if _has_scores(table) and not (ranks[0] or ranks[1] or ranks[-1]):
        return SEVERITY
    found = next(filter(None, ranks), ())
    if len(found) > 1:
        found = [name for name in found if name in ranks[-1]] or found
    if len(found) > 1:
        raise InputError(path, f"its labels could be in {' or '.join(found)}", "Say which with --label-column.")
    return found[0] if found else None


def _has_scores(table: pd.DataFrame) -> bool:
    """Words such as `mild` and `severe` are classes."""
    if SEVERITY not in table:
        return False
    cells = table[SEVERITY][table[SEVERITY] != ""]
    return bool(cells.str.match(r"[-.,]?\d").sum() > len(cells) / 2)


def _group_column(table: pd.DataFrame) -> str | None:
    def spellings(words: Sequence[str]) -> list[str]:
        endings = ("_id", "id", "", "_no", "_nr", "_number", "_name", "_code")
        return [word + ending for word in words for ending in endings if word + ending in table]

    identities = [*spellings(GROUP_WORDS), *(name for name in table if name == "id" or name.endswith("_id"))]
    grounds = [name for name in spellings(GROUND_WORDS) if table[name].nunique() >= FEWEST_GROUNDS]
    repeating = (name for name in identities + grounds if 1 < table[name].nunique() < len(table))
    return next(repeating, None)
