"""Ways to rank bands. `spectra` is (n, bands), `targets` numbers the classes from 0; rankings put the best first."""

from typing import NamedTuple

import numpy as np

SIGNIFICANCE = 0.05


class Ranking(NamedTuple):
    """Band indices, and each one's score by the method's own measure."""

    bands: np.ndarray
    scores: np.ndarray


def class_means(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.array([values[targets == target].mean(0, dtype=float) for target in range(targets.max() + 1)])


def spread(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation; 1 for a constant column, so that it is safe to divide by."""
    deviation = values.std(0, dtype=float)
    return np.where(deviation > 1e-6 * np.abs(values).max(0) + 1e-20, deviation, 1.0)


def within_fences(spectra: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(n,) false for spectra that lie beyond their class's box-plot fences in more than a tenth of the bands.

    Among a hundred noisy bands, nearly every spectrum is beyond the fences of one or two.
    """
    kept = np.ones(len(spectra), bool)
    for target in np.unique(targets):
        members = spectra[targets == target]
        low, high = np.quantile(members, (0.25, 0.75), axis=0)
        outside = (members < low - 1.5 * (high - low)) | (members > high + 1.5 * (high - low))
        inliers = outside.mean(1) <= 0.1
        kept[targets == target] = inliers if inliers.sum() >= 2 else True
    return kept


def anova_f(spectra: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(bands,) one-way F. For two classes it is the square of Student's t."""
    means = class_means(spectra, targets)
    between = np.bincount(targets) @ (means - spectra.mean(0, dtype=float)) ** 2 / (len(means) - 1)
    within = ((spectra - means[targets]) ** 2).sum(0) / max(len(spectra) - len(means), 1)
    return between / (within + 1e-12 * between + 1e-30)


def anova_p(f_values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    from scipy.special import fdtrc

    return fdtrc(targets.max(), max(len(targets) - targets.max() - 1, 1), f_values)


def by_anova(spectra: np.ndarray, targets: np.ndarray) -> Ranking:
    return _ranked(anova_f(spectra, targets))


def by_separation(spectra: np.ndarray, targets: np.ndarray) -> Ranking:
    """By the distance between the two class means, or by F for more classes. Bands that fail the t-test come last."""
    f_values = anova_f(spectra, targets)
    scores = np.ptp(class_means(spectra, targets), axis=0) if targets.max() == 1 else f_values
    order = np.lexsort((-scores, anova_p(f_values, targets) > SIGNIFICANCE))
    return Ranking(order, scores[order])


def principal_components(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each component's share of the variance, and its loadings (components, bands)."""
    variances, loadings = np.linalg.eigh(np.atleast_2d(np.cov(spectra, rowvar=False)))
    return np.maximum(variances[::-1], 0) / (variances.sum() or 1), loadings.T[::-1]


def by_loadings(spectra: np.ndarray, count: int) -> Ranking:
    """For each leading principal component, the band with the largest absolute loading that is not yet taken."""
    loadings = np.abs(principal_components(spectra)[1][:count])
    bands: list[int] = []
    for component in loadings:
        bands.append(next(int(band) for band in np.argsort(-component, kind="stable") if band not in bands))
    return Ranking(np.array(bands), loadings[np.arange(len(bands)), bands])


def partial_least_squares(
    values: np.ndarray, responses: np.ndarray, components: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """PLS2 of centred arrays: the coefficients, the unit weights (components, columns), and what each explains."""
    covariance = values.T @ responses
    first_size = np.linalg.norm(covariance)
    weights, rotations, loadings = np.zeros((3, components, values.shape[1]))
    coefficients, explained = np.zeros_like(covariance), np.zeros(components)
    for index in range(components):
        if np.linalg.norm(covariance) <= 1e-7 * first_size + 1e-9:
            break
        weights[index] = np.linalg.svd(covariance, full_matrices=False)[0][:, 0]
        rotations[index] = weights[index] - (loadings @ weights[index]) @ rotations
        scores = values @ rotations[index]
        energy = scores @ scores
        loadings[index] = values.T @ scores / energy
        slopes = rotations[index] @ covariance / energy
        covariance = covariance - energy * np.outer(loadings[index], slopes)
        coefficients += np.outer(rotations[index], slopes)
        explained[index] = energy * slopes @ slopes
    return coefficients, weights, explained


def by_vip(spectra: np.ndarray, targets: np.ndarray) -> Ranking:
    """By variable importance in the projection of a five-component PLS-DA."""
    responses = np.eye(targets.max() + 1)[targets]
    standard = (spectra - spectra.mean(0, dtype=float)) / spread(spectra)
    _, weights, explained = partial_least_squares(standard, responses - responses.mean(0), 5)
    return _ranked(np.sqrt(spectra.shape[1] * explained @ weights**2 / (explained.sum() or 1)))


def by_forward_selection(spectra: np.ndarray, targets: np.ndarray, count: int) -> Ranking:
    """Stepwise discriminant analysis: each band adds most to those before it, by one less its partial Wilks' lambda."""
    total = (spectra - spectra.mean(0, dtype=float)) / spread(spectra)
    within = total - class_means(total, targets)[targets]
    ridge = 1e-4 * len(spectra)
    bands: list[int] = []
    scores = []
    for _ in range(min(count, spectra.shape[1])):
        gains = 1 - ((within**2).sum(0) + ridge) / ((total**2).sum(0) + ridge)
        gains[bands] = -np.inf
        bands.append(int(gains.argmax()))
        scores.append(gains[bands[-1]])
        for residuals in (total, within):
            taken = residuals[:, bands[-1]].copy()
            residuals -= np.outer(taken, taken @ residuals / (taken @ taken + ridge))
    return Ranking(np.array(bands), np.array(scores))


def _ranked(scores: np.ndarray) -> Ranking:
    order = np.argsort(-scores, kind="stable")
    return Ranking(order, scores[order])
