"""Which labels become classes, and which of those mean disease."""

import difflib
import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike

import numpy as np

from survey.core.errors import InputError
from survey.core.label_words import HEALTHY, NO_PLANT, UNSURE
from survey.core.settings import LabelSettings
from survey.core.severity import is_mostly_scores, plain_numbers

MIN_CLASS_SIZE = 8
MAX_CLASSES = 64
HEAD_IT_SEVERITY = "If they are scores or percentages, head their column `severity` in place of `label`."
# More numbers than this are hardly codes for diseases.
_MOST_CODES = 5
_TYPO_LIKENESS = 0.75


@dataclass(frozen=True)
class Classes:
    """A class may be neither healthy nor a disease. Without a healthy class, only listed classes are diseases."""

    names: tuple[str, ...]
    healthy: tuple[str, ...]
    disease: tuple[str, ...]

    @property
    def disease_mask(self) -> np.ndarray:
        return np.array([name in self.disease for name in self.names])

    @property
    def is_mappable(self) -> bool:
        """Whether a probability of disease means anything."""
        return 0 < len(self.disease) < len(self.names)

    def as_figures(self) -> dict[str, list[str]]:
        """As a report's JSON names them."""
        return {"classes": list(self.names), "healthy": list(self.healthy), "disease": list(self.disease)}

    def disease_probability(self, probabilities: np.ndarray) -> np.ndarray:
        """(..., classes) summed over the diseases; NaN unless `is_mappable`."""
        if not self.is_mappable:
            return np.full(probabilities.shape[:-1], np.nan, probabilities.dtype)
        return np.minimum(probabilities @ self.disease_mask.astype(probabilities.dtype), 1)


def normalise_label(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split()).rstrip(". ")


def choose_classes(
    labels: Iterable[str], settings: LabelSettings, source: str | PathLike[str]
) -> tuple[Classes, dict[str, int]]:
    """The classes, healthy ones first, and the count of each label that is too rare to be one."""
    ignored = {"", *map(normalise_label, settings.ignore)}
    counts = Counter(label for label in map(normalise_label, labels) if label not in ignored)
    found = ", ".join(f"{label} ({count})" for label, count in counts.most_common(12)) or "none"
    common = sorted(label for label, count in counts.items() if count >= MIN_CLASS_SIZE)
    healthy_labels = set(map(normalise_label, settings.healthy))
    listed = None if settings.disease is None else set(map(normalise_label, settings.disease))
    if both := healthy_labels & (listed or set()):
        raise InputError(
            source, f"{min(both)!r} is set as both healthy and a disease", "Correct [labels] in flight.toml."
        )
    typos = [name for name in common if name not in (*healthy_labels, *HEALTHY) and is_typo_of(name, ["healthy"])]
    if listed is None and typos:
        raise misspelt_healthy(source, typos, sorted(healthy_labels))
    if is_mostly_scores(counts.elements()):
        raise InputError(source, "this needs classes, and it has severity scores", "Give a `label` column.")
    if listed is None and healthy_labels & set(common) and np.isfinite(plain_numbers(counts)).sum() > _MOST_CODES:
        cause = f"its labels are numbers, which would each become a class: {found}"
        raise InputError(source, cause, f"{HEAD_IT_SEVERITY} If they stand for diseases, name each with --disease.")
    healthy_labels |= set(HEALTHY) - (listed or set())
    healthy = tuple(name for name in common if name in healthy_labels)
    if len(common) < 2:
        cause = f"a model needs two classes, of at least {MIN_CLASS_SIZE} each. The labels are {found}"
        raise InputError(source, cause, "Give more labels.")
    if len(common) > MAX_CLASSES:
        cause = f"there are {len(common)} classes, and a model takes up to {MAX_CLASSES}"
        raise InputError(source, cause, "Check that the label column holds classes, not names or measurements.")
    others = tuple(name for name in common if name not in healthy)
    if listed is None:
        listed = set(others if healthy else ()) - {*UNSURE, *NO_PLANT}
    disease = tuple(name for name in others if name in listed)
    rare = {label: count for label, count in sorted(counts.items()) if count < MIN_CLASS_SIZE}
    return Classes(healthy + others, healthy, disease), rare


def is_typo_of(label: str, words: Iterable[str]) -> bool:
    """The length keeps `unhealthy` apart from `healthy`."""
    alike_in_length = [word for word in words if word != label and abs(len(word) - len(label)) <= 1]
    return bool(difflib.get_close_matches(label, alike_in_length, 1, _TYPO_LIKENESS))


def misspelt_healthy(source: str | PathLike[str], typos: list[str], healthy: list[str]) -> InputError:
    cause = f"{typos[0]!r} looks like a misspelling of 'healthy', and would be mapped as a disease"
    return InputError(source, cause, setting_remedy("healthy", [*healthy, *typos]))


def setting_remedy(key: str, names: list[str]) -> str:
    return f"Say what they mean in flight.toml, for example:\n[labels]\n{key} = {json.dumps(names, ensure_ascii=False)}"
