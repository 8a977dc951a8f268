"""What scouts' words mean. People spray on the answer, so a word that is not known is never guessed."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from survey.core.errors import InputError
from survey.core.label_words import DISEASE_NAMES, DISEASES, HEALTHY, MAYBE_HEALTHY, NO_PLANT, UNSURE
from survey.core.settings import LabelSettings
from survey.core.severity import plain_numbers
from survey.models.target import (
    HEAD_IT_SEVERITY,
    MIN_CLASS_SIZE,
    is_typo_of,
    misspelt_healthy,
    normalise_label,
    setting_remedy,
)


def named(names: Collection[str] | None) -> list[str]:
    """The labels of one key of [labels]."""
    return [normalise_label(name) for name in names or ()]


def known_words(settings: LabelSettings) -> list[str]:
    """All that have a meaning, the user's own included."""
    return [*_own_words(settings), *HEALTHY, *sorted(DISEASE_NAMES), *NO_PLANT, *UNSURE]


def is_one_of(labels: pd.Series, words: Collection[str], settings: LabelSettings) -> pd.Series:
    """Whether each label is one of these known words, and the settings give it no other meaning."""
    return labels.isin(words) & ~labels.isin(_own_words(settings))


def is_healthy(classes: pd.Series, settings: LabelSettings) -> pd.Series:
    return classes.isin(named(settings.healthy))


def class_names(labels: pd.Series, settings: LabelSettings) -> pd.Series:
    """The labels, with one name for words that mean the same."""
    classes = labels.mask(is_one_of(labels, HEALTHY, settings), next(iter(named(settings.healthy)), HEALTHY[0]))
    used = set(labels)
    for group in DISEASES:
        names = [name for name in named(settings.disease) if name in group] + [name for name in group if name in used]
        if names:
            classes = classes.mask(is_one_of(labels, group, settings), names[0])
    return classes


def disease_names(counts: pd.Series, settings: LabelSettings, of_model: Collection[str] = ()) -> tuple[str, ...]:
    """The classes that are diseases. `counts` are the plants of each class; `of_model` are those that a model maps."""
    if settings.disease is not None:
        return tuple(named(settings.disease))
    others = _other_names(counts, settings)
    known = [name for name in others if name in DISEASE_NAMES or name in of_model]
    common = [name for name in others if counts[name] >= MIN_CLASS_SIZE]
    if known:
        return tuple(known)
    # The one name besides healthy. A few stray words beside it are left out, and must not cost it its meaning.
    candidates = common or others
    return tuple(candidates) if len(candidates) == 1 else ()


def refuse_unclear_words(
    counts: pd.Series, settings: LabelSettings, source: str, of_model: Collection[str] = ()
) -> None:
    """Refuse words that enough plants have to matter, until flight.toml says what they mean."""
    healthy = named(settings.healthy)
    found = ", ".join(f"{name} ({count})" for name, count in counts.sort_values(ascending=False)[:12].items())
    stated = {*healthy, *named(settings.disease), *of_model, *DISEASE_NAMES}
    unknown = [name for name in counts.sort_values(ascending=False).index if name not in stated]
    common = [name for name in unknown if counts[name] >= MIN_CLASS_SIZE]

    is_number = np.isfinite(plain_numbers(unknown))
    if settings.disease is None and is_number.sum() > 2 and counts[unknown][is_number].sum() > counts.sum() / 4:
        remedy = f"{HEAD_IT_SEVERITY} If they stand for diseases, name each under [labels] in flight.toml."
        raise InputError(source, f"its labels are numbers, which may be scores or classes: {found}", remedy)
    if common and not counts.index.isin(healthy).any():
        likely = next((name for name in unknown if name in MAYBE_HEALTHY), unknown[0])
        raise InputError(source, f"no label means healthy. The labels are {found}", setting_remedy("healthy", [likely]))
    if settings.disease is not None:
        return
    if typos := [name for name in common if is_typo_of(name, healthy)]:
        raise misspelt_healthy(source, typos, healthy)
    diseases = disease_names(counts, settings, of_model)
    if unclear := [name for name in common if name not in diseases]:
        cause = f"it is not known whether {unclear[0]!r} is a disease to treat. The labels are {found}"
        remedy = setting_remedy("disease", [*diseases, *unclear])
        raise InputError(source, cause, f"{remedy}\nTake out of that line each word that is not a disease.")


def _own_words(settings: LabelSettings) -> list[str]:
    return named([*settings.healthy, *(settings.disease or ()), *settings.ignore])


def _other_names(counts: pd.Series, settings: LabelSettings) -> list[str]:
    """Without the healthy classes, and without what looks like a slip of the pen."""
    healthy, names = named(settings.healthy), []
    for name, count in counts.sort_index().items():
        commoner = counts.index[counts > count] if count < MIN_CLASS_SIZE else ()
        if name not in healthy and (name in DISEASE_NAMES or not is_typo_of(name, [*healthy, *commoner])):
            names.append(name)
    return names
