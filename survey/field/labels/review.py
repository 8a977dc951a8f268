"""Which labels count, and why each of the others is left out."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from survey.core.label_words import NO_PLANT, UNSURE
from survey.core.notes import listed
from survey.core.settings import LabelSettings
from survey.core.severity import SEVERITY, is_mostly_scores, plain_numbers, severity_scores
from survey.field.labels import by_eye, words
from survey.field.labels.table import TYPED, Kind, Problem, describe, flight_dates, is_used, rows_among
from survey.field.scouting import RANDOM
from survey.models.target import MIN_CLASS_SIZE, normalise_label

LOG_NAME = "label_log.csv"
_EXAMPLES = 8
_FEWEST_HEALTHY_IN_AN_OUTBREAK = 5


def review(labels: pd.DataFrame, settings: LabelSettings) -> pd.DataFrame:
    """The label table with each label's `class`, and a `problem` for each that says nothing or is overruled."""
    rows, visit = labels.assign(**{"class": words.class_names(labels["label"], settings)}), ["flight", "plant_id"]
    rows["reason"] = by_eye.reasons_as_first_drawn(rows)
    rows[SEVERITY] = _scores(rows["label"], settings)
    is_score = rows[SEVERITY].notna()
    rows.loc[is_score, "class"] = SEVERITY
    is_from_file = rows["kind"] == Kind.FILE

    def leave_out(chosen: pd.Series | np.ndarray, problem: Problem) -> None:
        rows.loc[chosen & is_used(rows), "problem"] = problem

    def by_visit(values: pd.Series, how: str) -> pd.Series:
        return values.where(is_used(rows)).groupby([rows["flight"], rows["plant_id"]]).transform(how)

    leave_out(_is_cleared(rows), Problem.CLEARED)
    is_typed_over = rows_among(rows[[*visit, "label"]], rows.loc[rows["kind"] == Kind.LAYER, [*visit, "replaces"]])
    leave_out(is_typed_over & ~rows["kind"].isin(TYPED), Problem.REPLACED)
    # Before the rules between labels, so that a label that says nothing replaces none.
    leave_out(rows["label"].isin(words.named(settings.ignore)), Problem.IGNORED)
    leave_out(words.is_one_of(rows["label"], UNSURE, settings), Problem.UNSURE)
    is_also_in_file = rows_among(rows[visit], rows.loc[is_from_file & is_used(rows), visit])
    leave_out(is_also_in_file & (rows["kind"] == Kind.SHEET), Problem.REPLACED)
    days = pd.to_datetime(rows["date"])
    leave_out(days.where(is_from_file) < by_visit(days.where(is_from_file), "max"), Problem.REPLACED)
    leave_out((flight_dates(rows) - days).dt.days > settings.current_days, Problem.TOO_OLD)
    if (rows["kind"] == Kind.EYE).any():
        rows["class"] = by_eye.with_disease_named(rows, settings)
        leave_out(by_eye.is_visited_too(rows) | by_eye.denies_a_visit(rows, settings), Problem.VISITED)
    leave_out(by_visit(_meaning(rows, settings), "nunique") > 1, Problem.CONFLICTING)
    # Two scores of one plant do not contradict each other: they are both measurements.
    rows[SEVERITY] = by_visit(rows[SEVERITY], "mean").where(is_score & is_used(rows))
    used = rows[is_used(rows)]
    leave_out(rows.index.isin(used.index[used.duplicated(visit, keep="last")]), Problem.REPEATED)
    leave_out(words.is_one_of(rows["label"], NO_PLANT, settings), Problem.NOT_A_PLANT)
    is_newest = is_used(rows) & rows["flight"].isin(rows.loc[is_used(rows), "flight"].tail(1))
    if is_score[is_newest].mean() > 0.5:
        leave_out(~is_score, Problem.NO_SCORE)
    else:
        leave_out(is_score, Problem.OLD_SCORE)
    return rows


def without_rare(reviewed: pd.DataFrame, settings: LabelSettings) -> pd.DataFrame:
    """A plant counts once towards its class, on however many flights it was labelled."""
    used_ids = reviewed["plant_id"].where(is_used(reviewed))
    plant_counts = used_ids.groupby(_meaning(reviewed, settings)).transform("nunique")
    is_healthy = words.is_healthy(reviewed["class"], settings)
    fewest = np.where(is_healthy, fewest_healthy(reviewed[is_used(reviewed)], settings), MIN_CLASS_SIZE)
    is_rare = is_used(reviewed) & (plant_counts < fewest) & reviewed[SEVERITY].isna()
    return reviewed.assign(problem=reviewed["problem"].mask(is_rare, Problem.RARE))


def fewest_healthy(counted: pd.DataFrame, settings: LabelSettings) -> int:
    """Where most random stops are sick, a whole walking list meets few healthy plants. Stand-ins fill the class."""
    are_healthy = words.is_healthy(counted.loc[counted["reason"] == RANDOM, "class"], settings)
    is_outbreak = (~are_healthy).sum() > max(are_healthy.sum(), MIN_CLASS_SIZE)
    return _FEWEST_HEALTHY_IN_AN_OUTBREAK if is_outbreak else MIN_CLASS_SIZE


def plants_by_class(reviewed: pd.DataFrame) -> pd.Series:
    """Over all flights, however few they are, and whether or not they can train a model."""
    rows = reviewed[reviewed["problem"].isin([Problem.NONE, Problem.RARE, Problem.NO_PIXELS])]
    return rows[rows[SEVERITY].isna()].groupby("class")["plant_id"].nunique()


def refuse_unclear_scouting(labels: pd.Series, settings: LabelSettings, source: str, of_model: Collection[str]) -> None:
    """What `refuse_unclear_words` will say of a scouting file, before its plants are found."""
    names = pd.Series([normalise_label(label) for label in labels], dtype=str)
    if is_mostly_scores(names):
        return
    says_nothing = words.is_one_of(names, [*UNSURE, *NO_PLANT], settings)
    names = names[~says_nothing & ~names.isin(["", *words.named(settings.ignore)])]
    words.refuse_unclear_words(words.class_names(names, settings).value_counts(), settings, source, of_model)


def shortfall(reviewed: pd.DataFrame, settings: LabelSettings) -> str | None:
    """How many more labels a model needs, or None where there are enough."""
    counted = reviewed[reviewed["problem"].isin([Problem.NONE, Problem.RARE])]
    healthy = counted.loc[words.is_healthy(counted["class"], settings), "plant_id"].nunique()
    diseases = counted[counted["class"].isin(words.named(settings.disease))].groupby("class")["plant_id"].nunique()
    commonest, diseased = (diseases.idxmax(), diseases.max()) if len(diseases) else ("with one disease", 0)
    counts = ("healthy", healthy, fewest_healthy(counted, settings)), (commonest, diseased, MIN_CLASS_SIZE)
    wanted = [f"{MIN_CLASS_SIZE - count} more {name}" for name, count, fewest in counts if count < fewest]
    if not wanted:
        return None
    return (
        f"Too few labels to train a model: a class needs {MIN_CLASS_SIZE} plants. "
        f"Label at least {' and '.join(wanted)}; to_scout.csv lists plants to visit."
    )


def left_out_notes(reviewed: pd.DataFrame) -> list[str]:
    """A sentence for each reason that the user can do something about."""
    routine = [Problem.NONE, Problem.CLEARED, Problem.REPLACED, Problem.REPEATED, Problem.NOT_A_PLANT]
    is_routine = reviewed["problem"].isin(routine)
    notes = []
    for problem, rows in reviewed[~is_routine].groupby("problem"):
        if problem in (Problem.RARE, Problem.IGNORED, Problem.UNSURE, Problem.NO_SCORE):
            examples = [f"'{label}' ({count})" for label, count in rows["label"].value_counts().items()]
        else:
            examples = [f"{describe(row)} '{row['label']}'" for _, row in rows.head(_EXAMPLES).iterrows()]
            examples += [""] * (len(rows) - len(examples))
        count = "1 label was" if len(rows) == 1 else f"{len(rows)} labels were"
        # A rare disease is still confirmed and mapped.
        fate = "left out of training" if problem == Problem.RARE else "left out"
        notes.append(f"{count} {fate} because {problem}: {listed(examples, _EXAMPLES)}. {LOG_NAME} lists them all.")
    return notes


def _scores(labels: pd.Series, settings: LabelSettings) -> np.ndarray:
    """In a field that has severity scores, a number that is typed as a label is one too."""
    texts = labels.tolist()
    scores = severity_scores(texts)
    if np.isnan(scores).all():
        return scores
    is_free = words.is_one_of(labels, texts, settings)
    return np.where(np.isnan(scores) & is_free, plain_numbers(texts), scores)


def _is_cleared(rows: pd.DataFrame) -> pd.Series:
    """Blank labels, and the labels that their plants had on the flights before."""
    is_blank = rows["label"] == ""
    positions = pd.Series(rows.index, rows.index, float)
    cleared_at = positions.where(is_blank).groupby(rows["plant_id"]).transform("max")
    cleared_on_flight = cleared_at.map(rows["flight"].set_axis(positions))
    return is_blank | ((positions < cleared_at) & (rows["flight"] != cleared_on_flight))


def _meaning(rows: pd.DataFrame, settings: LabelSettings) -> pd.Series:
    """The classes, with all the healthy ones as one."""
    return rows["class"].mask(words.is_healthy(rows["class"], settings), " healthy")
