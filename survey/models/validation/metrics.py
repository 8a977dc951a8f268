"""How good some predictions are, as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from survey.models.target import Classes

# Folds share their training data, which widens the statistic's spread under luck, so the usual 1.6 would not do.
CHANCE_Z = 3.0
_RESAMPLES = 400
_CURVE_POINTS = 101
_MAX_COLUMN_VALUES = 60


def assess(
    classes: Classes,
    targets: np.ndarray,
    probabilities: np.ndarray,
    groups: Sequence[Any] | np.ndarray | None = None,
    columns: Mapping[str, Sequence[Any]] | None = None,
    weights: np.ndarray | None = None,
    z: float | None = None,
) -> dict[str, Any]:
    """Everything that a report says about (n, classes) probabilities. `targets` index `classes.names`.

    z: the `chance_z`, where more than these samples decide it.
    """
    units = np.arange(len(targets)) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    found = scores(classes, targets, probabilities, units, weights)
    z = chance_z(classes, targets, probabilities, units) if z is None else z
    balanced = found["balanced_accuracy"]
    figure = (
        f"balanced accuracy {balanced['value']:.2f} (95 % interval {balanced['low']:.2f} to {balanced['high']:.2f})"
    )
    if found["auc"]:
        figure += f" and AUC {found['auc']['value']:.2f}"
    figure += f" on {len(targets)} samples in {units.max() + 1} groups"
    verdict = f"Better than chance: {figure}."
    if z < CHANCE_Z:
        verdict = f"No better than chance: {figure} could be luck. Give more labels, spread over more ground."
    class_counts = np.bincount(targets, minlength=len(classes.names)).tolist()
    return {
        "samples": len(targets),
        "groups": int(units.max() + 1),
        "class_counts": dict(zip(classes.names, class_counts, strict=True)),
        "scores": found,
        "by_column": _by_column(classes, targets, probabilities.argmax(1), columns or {}),
        "chance_z": rounded(z),
        "better_than_chance": bool(z >= CHANCE_Z),
        "verdict": verdict,
    }


def scores(
    classes: Classes, targets: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, weights: np.ndarray | None
) -> dict[str, Any]:
    """Sensitivity, specificity and the curves are of disease against the rest; failing that, over all classes."""
    truth, predicted = np.eye(len(classes.names), dtype=bool)[targets], probabilities.argmax(1)
    matrix = confusion(classes, targets, predicted)
    random = np.random.default_rng(0)
    group_count = groups.max() + 1
    draws = random.multinomial(group_count, np.full(group_count, 1 / group_count), _RESAMPLES).astype(np.int32)
    cells = targets * len(matrix) + predicted
    resampled = np.array([np.bincount(cells, draw[groups], matrix.size) for draw in draws]).reshape(-1, *matrix.shape)
    # A bootstrap finds no doubt where no error happened, so the interval also covers a Jeffreys posterior.
    prior = np.where(np.eye(len(matrix)), 0.5, 0.5 / (len(matrix) - 1)) * matrix.any(1, keepdims=True)
    # A group counts for at most two samples of each class, however many of a commoner class it holds.
    groups_by_class = np.array([len(np.unique(groups[of_class])) for of_class in truth.T])
    worth = np.minimum(1, 2 * groups_by_class / np.maximum(truth.sum(0), 1))
    posterior = random.gamma(matrix * worth[:, None] + prior, size=resampled.shape)
    if classes.is_mappable:
        positive, score = classes.disease_mask[targets, None], classes.disease_probability(probabilities)[:, None]
    else:
        positive, score = truth, probabilities
    areas = _mean_defined(np.array([_areas(*pair, groups, draws) for pair in zip(positive.T, score.T, strict=True)]).T)
    spreads = rates(classes, resampled), rates(classes, posterior)
    pooled = positive.ravel(), score.ravel()
    pooled_weights = np.repeat(np.ones(len(targets)) if weights is None else weights, score.shape[1])
    return {
        **{name: _interval(value, *(one[name] for one in spreads)) for name, value in rates(classes, matrix).items()},
        "auc": _interval(areas[0], areas[1:], _hanley_spread(areas[0], positive)),
        **absolute_errors(targets, probabilities),
        "confusion": matrix.tolist(),
        "by_class": {
            name: _class_scores(truth[:, index], predicted == index, probabilities[:, index])
            for index, name in enumerate(classes.names)
        },
        "roc_3d": roc_3d(*pooled),
        "reliability": _reliability(*pooled, pooled_weights),
    }


def confusion(classes: Classes, targets: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Counts by true class, then predicted class."""
    count = len(classes.names)
    return np.bincount(targets * count + predicted, minlength=count**2).reshape(count, count)


def rates(classes: Classes, matrices: np.ndarray) -> dict[str, np.ndarray]:
    """The usual measures of (..., true, predicted) counts; NaN where one is undefined."""
    actual, called, right = matrices.sum(-1), matrices.sum(-2), np.diagonal(matrices, axis1=-2, axis2=-1)
    total = actual.sum(-1)
    accuracy, luck = _share(right.sum(-1), total), _share((actual * called).sum(-1), total**2)
    balanced = _mean_defined(_share(right, actual))
    if classes.is_mappable:
        sensitivity, specificity = (
            _share(matrices[..., side, :][..., side].sum((-1, -2)), actual[..., side].sum(-1))
            for side in (classes.disease_mask, ~classes.disease_mask)
        )
    else:
        sensitivity, specificity = balanced, _mean_defined(1 - _share(called - right, total[..., None] - actual))
    return {
        "accuracy": accuracy,
        "balanced_accuracy": balanced,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "kappa": _share(accuracy - luck, 1 - luck),
    }


def plain_rates(classes: Classes, targets: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    return {name: rounded(value) for name, value in rates(classes, confusion(classes, targets, predicted)).items()}


def absolute_errors(targets: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """MAE and RMSE of the probability given to the true class."""
    errors = 1 - probabilities[np.arange(len(targets)), targets]
    return {"mae": rounded(errors.mean()), "rmse": rounded(np.sqrt((errors**2).mean()))}


def auc(positive: np.ndarray, score: np.ndarray) -> float:
    """The area under the ROC curve, with ties counted half; NaN without both kinds."""
    return float(_areas(positive, score, np.zeros(len(score), int), np.empty((0, 1)))[0])


def roc_3d(positive: np.ndarray, score: np.ndarray) -> dict[str, Any] | None:
    """Detection and false alarm against the threshold, for scores from 0 to 1."""
    if positive.all() or not positive.any():
        return None
    thresholds = np.linspace(0, 1, _CURVE_POINTS)
    # The area under a rate against the threshold is the mean score.
    measures = roc_3d_measures(auc(positive, score), float(score[positive].mean()), float(score[~positive].mean()))
    return {
        "threshold": rounded(thresholds),
        "detection": rounded(_share_from(score[positive], thresholds)),
        "false_alarm": rounded(_share_from(score[~positive], thresholds)),
        "measures": {name: rounded(value) for name, value in measures.items()},
    }


def roc_3d_measures(overall: float, detection: float, false_alarm: float) -> dict[str, float]:
    """The three areas of a 3D ROC curve, and the six measures made from them."""
    return {
        "AUC(D,F)": overall,
        "AUC(D,t)": detection,
        "AUC(F,t)": false_alarm,
        "TD": overall + detection,
        "BS": overall - false_alarm,
        "TD-BS": detection - false_alarm,
        "ODP": detection + 1 - false_alarm,
        "OD": overall + detection - false_alarm,
        "SNPR": detection / max(false_alarm, 1e-6),
    }


def chance_z(classes: Classes, targets: np.ndarray, probabilities: np.ndarray, groups: np.ndarray) -> float:
    """Standard deviations by which predictions and labels agree better than they would with the labels shuffled."""
    if classes.is_mappable:
        return association(classes.disease_mask[targets], classes.disease_probability(probabilities), groups)
    present = np.unique(targets)
    by_class = [association(targets == target, probabilities[:, target], groups) for target in present]
    return float(np.mean(by_class) * np.sqrt(len(present) - 1))


def association(positive: np.ndarray, score: np.ndarray, groups: np.ndarray) -> float:
    """Two permutation tests, weighted by what each can tell: labels shuffled within groups, and groups shuffled.

    So a hundred photos of one leaf count once, while the sick and the well of one block are compared with each other.
    """
    sizes = np.bincount(groups)
    # A rare class gets few high probabilities. The root keeps one lucky hit among them from deciding the test.
    score = np.sqrt(score) if positive.mean() < 0.5 else -np.sqrt(np.maximum(1 - score, 0))
    label_means, score_means = (np.bincount(groups, values) / sizes for values in (positive, score))
    labels, scores = positive - label_means[groups], score - score_means[groups]
    label_squares, score_squares = (np.bincount(groups, values**2) for values in (labels, scores))
    within = labels @ scores / np.sqrt((label_squares * score_squares / np.maximum(sizes - 1, 1)).sum() + 1e-12)
    labels, scores = label_means - label_means.mean(), score_means - score_means.mean()
    between = labels @ scores * np.sqrt((len(sizes) - 1) / ((labels @ labels) * (scores @ scores) + 1e-12))
    information = np.array([label_squares.sum(), labels @ labels])
    return float(np.sqrt(information / (information.sum() + 1e-12)) @ [within, between])


def rounded(values: Any) -> Any:
    """A number or array as JSON, to five decimals and with null for NaN."""
    if np.ndim(values):
        return [rounded(value) for value in values]
    return round(float(values), 5) if np.isfinite(values) else None


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 1e-12, whole, np.nan)


def _mean_defined(values: np.ndarray) -> np.ndarray:
    return _share(np.nansum(values, -1), np.isfinite(values).sum(-1))


def _share_from(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return 1 - np.searchsorted(np.sort(values), thresholds) / len(values)


def _areas(positive: np.ndarray, score: np.ndarray, groups: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The AUC, then the AUC with each group counted as often as each of the `draws` says."""
    ranks = np.unique(score, return_inverse=True)[1]
    areas = []
    for draw in [np.ones(draws.shape[1]), *draws]:
        hits, others = (np.bincount(ranks, draw[groups] * side) for side in (positive, ~positive))
        pairs = hits.sum() * others.sum()
        areas.append(hits @ (others.cumsum() - others / 2) / pairs if pairs else np.nan)
    return np.array(areas)


def _hanley_spread(area: float, positive: np.ndarray) -> np.ndarray:
    """Values that span Hanley and McNeil's interval, as if half a pair were in the wrong order."""
    hits = max(positive.sum(0).mean(), 1)
    others = max(len(positive) - hits, 1)
    near = np.clip(area, 0.5 / (hits * others), 1 - 0.5 / (hits * others))
    variance = near * (1 - near) + (hits - 1) * (near / (2 - near) - near**2)
    variance += (others - 1) * (2 * near**2 / (1 + near) - near**2)
    return np.clip(area + 1.96 / 0.95 * np.sqrt(variance / (hits * others)) * np.array([-1, 1]), 0, 1)


def _interval(value: Any, *spreads: np.ndarray) -> dict[str, float] | None:
    """A value with the 95 % interval that covers each set of resamples."""
    if not np.isfinite(value):
        return None
    ends = [value, *(end for one in spreads if np.isfinite(one).any() for end in np.nanquantile(one, (0.025, 0.975)))]
    return {"value": rounded(value), "low": rounded(min(ends)), "high": rounded(max(ends))}


def _class_scores(actual: np.ndarray, called: np.ndarray, score: np.ndarray) -> dict[str, Any]:
    quantiles = np.quantile(score, np.linspace(0, 1, 2 * _CURVE_POINTS), method="nearest")
    thresholds = np.r_[np.inf, np.unique(quantiles)[::-1]]
    curve: dict[str, list[float]] = {
        name: rounded(_share_from(score[side], thresholds)) if 0 < actual.sum() < len(actual) else []
        for name, side in (("false_positive_rate", ~actual), ("true_positive_rate", actual))
    }
    return {
        "count": int(actual.sum()),
        "sensitivity": rounded(_share((actual & called).sum(), actual.sum())),
        "specificity": rounded(_share((~actual & ~called).sum(), (~actual).sum())),
        "auc": rounded(auc(actual, score)),
        "roc": curve,
    }


def _reliability(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    bins = np.minimum((score * 10).astype(int), 9)
    counts, totals = np.bincount(bins), np.bincount(bins, weights)
    return {
        "predicted": rounded(_share(np.bincount(bins, weights * score), totals)[counts > 0]),
        "observed": rounded(_share(np.bincount(bins, weights * positive), totals)[counts > 0]),
        "count": counts[counts > 0].tolist(),
    }


def _by_column(
    classes: Classes, targets: np.ndarray, predicted: np.ndarray, columns: Mapping[str, Sequence[Any]]
) -> dict[str, list[dict[str, Any]]]:
    results: dict[str, list[dict[str, Any]]] = {}
    for name, column in columns.items():
        for value, rows in column_values(column).items():
            found = plain_rates(classes, targets[rows], predicted[rows])
            results.setdefault(name, []).append({"value": value, "samples": int(rows.sum()), **found})
    return results


def column_values(column: Sequence[Any]) -> dict[str, np.ndarray]:
    """Which samples have each value. Nothing where there is one value, or too many to report by."""
    texts = np.array([str(value) for value in column])
    # Shorter first puts day 2 before day 10.
    values = sorted(set(texts.tolist()), key=lambda text: (len(text) * text.isdigit(), text))
    return {value: texts == value for value in values} if 1 < len(values) <= _MAX_COLUMN_VALUES else {}
