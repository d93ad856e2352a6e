"""Measures of accuracy. Each row counts by its weight."""

import numpy as np

from nearkin.space import Array


def confusion(actual: Array, predicted: Array, weights: Array, classes: int) -> Array:
    """Actual classes x predicted classes."""
    return np.bincount(actual * classes + predicted, weights, classes * classes).reshape(classes, classes)


def by_class(counts: Array) -> tuple[Array, Array]:
    """Precision and recall from a confusion matrix. A class that is never predicted has a precision of 0."""
    precision, recall = (counts.diagonal() / counts.sum(axis=axis).clip(1e-300) for axis in (0, 1))
    return precision, recall


def class_scores(actual: Array, predicted: Array, shares: Array, weights: Array) -> dict[str, float]:
    """AUC (one class against the rest), precision and recall are plain means over the classes that occur."""
    counts = confusion(actual, predicted, weights, shares.shape[1])
    present = np.flatnonzero(counts.sum(axis=1))
    precision, recall = (float(part[present].mean()) for part in by_class(counts))
    given = shares[np.arange(len(actual)), actual]
    aucs = [_auc(actual == code, shares[:, code], weights) for code in present] if len(present) > 1 else [np.nan]
    return {
        "accuracy": float(counts.trace() / counts.sum()),
        "balanced_accuracy": recall,
        "log_loss": float(np.average(0.0 - np.log(given.clip(1e-15)), weights=weights)),
        "brier": float(np.average((shares**2).sum(axis=1) - 2 * given + 1, weights=weights)),
        "auc": float(np.mean(aucs)),
        "precision": precision,
        "recall": recall,
    }


def _auc(positive: Array, scores: Array, weights: Array) -> float:
    """The chance that a positive row scores above a negative one, a tie counting half."""
    _, ranks = np.unique(scores, return_inverse=True)
    positives, negatives = (np.bincount(ranks, weights * side) for side in (positive, ~positive))
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / positives.sum() / negatives.sum())


def amount_scores(actual: Array, predicted: Array, weights: Array) -> dict[str, float]:
    squared = np.average((predicted - actual) ** 2, weights=weights)
    variance = np.average((actual - np.average(actual, weights=weights)) ** 2, weights=weights)
    return {
        "rmse": float(np.sqrt(squared)),
        "mae": float(np.average(np.abs(predicted - actual), weights=weights)),
        "r2": float(1 - squared / variance) if variance else np.nan,
    }
