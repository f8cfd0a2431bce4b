"""Exported from notebooks/03_measuring.ipynb: edit it there."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import DegenerateDataWarning, bootstrap

from hallutools.pooling import Scores


class Interval(NamedTuple):
    value: float
    low: float  # the ends are NaN where the data cannot give them
    high: float

    @property
    def holds_zero(self) -> bool:
        return not (self.low > 0 or self.high < 0)


Metrics = Callable[[np.ndarray], Scores]  # weights -> scores


def intervals(
    metrics: Metrics, images: Sequence[Any], seed: int = 0, resamples: int = 2000
) -> dict[str, Interval]:
    """95% intervals for each score. `images` names the image of each row."""
    values = metrics(np.ones(len(images)))
    distinct, image_of_row = np.unique(np.asarray(images), return_inverse=True)
    n = len(distinct)

    def statistic(drawn: np.ndarray, axis: int) -> np.ndarray:
        times = np.apply_along_axis(np.bincount, axis, drawn, minlength=n)
        return np.stack(list(metrics(times[..., image_of_row].astype(float)).values()))

    low = high = np.full(len(values), np.nan)  # one image says nothing about spread
    if n > 1 and values:
        with warnings.catch_warnings(action="ignore", category=DegenerateDataWarning):
            low, high = bootstrap(
                (np.arange(n),),
                statistic,
                n_resamples=resamples,
                batch=500,
                method="percentile",
                rng=seed,
            ).confidence_interval
    return {
        name: Interval(float(value), float(low[k]), float(high[k]))
        for k, (name, value) in enumerate(values.items())
    }


def paired_intervals(
    metrics: Metrics, baseline: Metrics, images: Sequence[Any], seed: int = 0
) -> dict[str, Interval]:
    """Intervals for `metrics` minus `baseline`, whose rows are in the same order."""

    def difference(weights: np.ndarray) -> Scores:
        ours, theirs = metrics(weights), baseline(weights)
        return {name: ours[name] - theirs[name] for name in ours if name in theirs}

    return intervals(difference, images, seed)
