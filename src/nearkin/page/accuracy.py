"""How well the model does on rows that it did not learn from, and how sure that figure is."""

from dataclasses import dataclass

import numpy as np

from nearkin.feedback import collecting
from nearkin.jobs.evaluation import Evaluation, evaluate, spot_check
from nearkin.model import Model
from nearkin.space import Array

_MOST_REFITTED = 12_000  # Distinct rows. With more, five further fits take long, and a sample is precise enough.
_SPOT_CHECKED = 5000
_Z = 1.96  # Every interval here is for 95%.


def evaluated(model: Model) -> Evaluation:
    with collecting(mute=True):
        return evaluate(model) if len(model.decided.distinct) <= _MOST_REFITTED else spot_check(model, _SPOT_CHECKED)


@dataclass(frozen=True)
class Accuracy:
    evaluation: Evaluation
    ours: float
    """The share of right answers, or the mean absolute error."""
    low: float
    high: float
    baseline: float
    verdict: str
    """`better` or `worse` than the baseline; or `unclear`, where chance could explain the difference."""

    @classmethod
    def of(cls, model: Model) -> "Accuracy":
        evaluation = evaluated(model)
        rows, actual, predicted = (evaluation.predictions[name].to_numpy() for name in ("row", "actual", "prediction"))
        weights, always = model.request.copies()[rows], evaluation.baseline_answer
        size = _worth(model, rows, weights)
        if evaluation.task == "classify":
            lucky = (evaluation.predictions["actual"] == always).to_numpy()
            measure, gains = "accuracy", (predicted == actual) * 1.0 - lucky
            low, high = wilson(evaluation.scores[measure], size)
        else:
            misses = np.abs(predicted - actual)
            measure, gains = "mae", np.abs(always - actual) - misses
            low, high = _mean_interval(misses, weights, size)
        # Both answer the same rows, so the comparison is row by row.
        least, most = _mean_interval(gains, weights, size)
        verdict = "better" if least > 0 else "worse" if most < 0 else "unclear"
        return cls(evaluation, evaluation.scores[measure], max(low, 0), high, evaluation.baseline[measure], verdict)


def _worth(model: Model, rows: Array, weights: Array) -> float:
    """How many independent rows of equal weight these are worth (Kish's size). Copies of a row are one heavy row."""
    if (twins := model.decided.twins) is not None:
        order = np.argsort(model.decided.rows)
        weights = np.bincount(twins[order[np.searchsorted(model.decided.rows, rows, sorter=order)]], weights)
    return float(weights.sum() ** 2 / (weights @ weights))


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's interval for a proportion, which stays sound with few rows and near 100%."""
    middle, reach = share * size + _Z**2 / 2, _Z * np.sqrt(share * (1 - share) * size + _Z**2 / 4)
    return (middle - reach) / (size + _Z**2), min(1, (middle + reach) / (size + _Z**2))


def _mean_interval(values: Array, weights: Array, size: float) -> tuple[float, float]:
    """Student's interval."""
    from scipy.special import stdtrit

    mean, freedom = np.average(values, weights=weights), max(size - 1, 1)
    reach = stdtrit(freedom, 0.975) * np.sqrt(np.average((values - mean) ** 2, weights=weights) / freedom)
    return float(mean - reach), float(mean + reach)


def mix_ups(evaluation: Evaluation, most: int) -> list[tuple[object, object, int]]:
    """The commonest mistakes: the actual class, the prediction, and how many rows."""
    predictions = evaluation.predictions
    wrong = predictions.filter(predictions["actual"] != predictions["prediction"])
    counts = wrong.group_by("actual", "prediction", maintain_order=True).len()
    return counts.sort("len", descending=True, maintain_order=True).head(most).rows()
