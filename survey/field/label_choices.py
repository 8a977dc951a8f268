"""The labels to offer in a list. The next run understands each of them without a new line in flight.toml."""

import numpy as np

from survey.core.label_words import HEALTHY, NOT_A_PLANT, UNSURE
from survey.core.settings import LabelSettings
from survey.core.severity import HIGHEST_SEVERITY, severity_label
from survey.core.units import Units
from survey.field.labels import words
from survey.models.severity.scale import Scale

_MOST_GRADES = 11
_PERCENTAGES = (0, 5, *range(10, 101, 10))


def label_choices(units: Units, settings: LabelSettings, of_model: tuple[str, ...], scale: Scale | None) -> list[str]:
    """Healthy and the field's diseases, or the grades of its `scale`; then the words that judge nothing."""
    others = [UNSURE[0], NOT_A_PLANT[0]] if units.are_plants else [UNSURE[0]]
    if scale is not None:
        return [*map(severity_label, _grades(scale)), *others]
    return list(dict.fromkeys([*class_choices(settings, of_model), *others]))


def class_choices(settings: LabelSettings, of_model: tuple[str, ...]) -> list[str]:
    """The name for healthy, then the diseases."""
    healthy = words.named(settings.healthy)[:1] or [HEALTHY[0]]
    diseases = words.named(settings.disease) or list(of_model) or ["diseased"]
    return [*healthy, *diseases]


def _grades(scale: Scale) -> list[float]:
    if scale.ceiling == HIGHEST_SEVERITY:
        return list(_PERCENTAGES)
    if scale.is_whole:
        return np.arange(scale.floor, scale.ceiling + 1).tolist()
    return np.linspace(scale.floor, scale.ceiling, _MOST_GRADES).round(2).tolist()
