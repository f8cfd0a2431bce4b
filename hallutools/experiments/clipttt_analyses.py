"""The ClipTTT paper's figures, as measures: each gives (interval, n)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hallutools.experiments.analyses import Measured, gap_by_image, mean_by_image
from hallutools.experiments.records import Record
from hallutools.experiments.results import Results, Row
from hallutools.methods.corruptions import CORRUPTIONS

FEWEST_A_CORRUPTION = 8  # what clipttt-main has at its full size
FEWEST_FOR_A_SPREAD = 40  # with fewer, it rests on one or two changed captions
EARLY_STEPS = 12  # as many as Reptile's inner loop takes

Pair = tuple[Record, Record]


def pairs(results: Results, variant: str, baseline: str = "greedy") -> list[Pair]:
    """(baseline's record, variant's) for each example that both finished."""
    before = {record["id"]: record for record in results.finished(baseline)}
    return [
        (before[r["id"]], r) for r in results.finished(variant) if r["id"] in before
    ]


def clip_score_of(record: Record) -> float:
    return record["verdict"]["clip_score"]


def mean_change(both: list[Pair], value: Callable[[Record], float]) -> Measured:
    changes = [value(after) - value(before) for before, after in both]
    return mean_by_image(changes, [after for _, after in both])


def gain_by_start(results: Results, variant: str = "clipttt") -> Measured:
    """The gain in CLIP score where greedy's is under its median, minus that elsewhere.

    Regression to the mean makes this positive for any method that rewrites at all.
    """
    both = pairs(results, variant)
    if not both:
        return None, 0
    start, end = np.array([[*map(clip_score_of, pair)] for pair in both]).T
    poor = start < np.median(start)
    return gap_by_image(list(end - start), list(poor), [after for _, after in both])


def pairs_by_corruption(results: Results) -> dict[str, list[Pair]]:
    both = pairs(results, "clipttt")
    return {
        name: [pair for pair in both if pair[1]["example"]["corruption"] == name]
        for name in CORRUPTIONS
    }


def smallest_gain(results: Results) -> Measured:
    """The gain in CLIP score under the corruption where it is least."""
    groups = pairs_by_corruption(results).values()
    if min(map(len, groups)) < FEWEST_A_CORRUPTION:
        return None, 0
    gains = [mean_change(group, clip_score_of) for group in groups]
    return min(gains, key=lambda gain: gain[0].value if gain[0] else math.inf)


def head_start(results: Results) -> Measured:
    """The student's mean score over the early steps: learnt start minus fresh."""
    both = pairs(results, "meta-clipttt", "clipttt")
    return mean_change(both, lambda r: np.mean(r["trace"]["scores"][:EARLY_STEPS]))


def attention_on_image(results: Results) -> Measured:
    """The change in the response's attention on the image, in thousandths."""
    records = results.finished("attention-shift")
    return mean_by_image([r["verdict"]["response_to_image"] for r in records], records)


def margin_kept(results: Results) -> Measured:
    """How far an image's captions outscore other images' at severity 5, minus half of
    that on the clean image. The paper says "largely stable"; the half is our choice."""
    records = results.finished("people")
    clean = {r["example"]["image"]: r for r in records if not r["example"]["severity"]}
    worst = [r for r in records if r["example"]["severity"] == 5]
    worst = [r for r in worst if r["example"]["image"] in clean]
    kept = [
        r["verdict"]["margin"] - clean[r["example"]["image"]]["verdict"]["margin"] / 2
        for r in worst
    ]
    return mean_by_image(kept, worst)


def _deviation(row: Row, score: str) -> float:
    """Of one image's paired change, worked back from the interval."""
    change = row.figures[score].change
    width = change.high - change.low if change else 0
    return width / (2 * 1.96) * math.sqrt(row.paired_n)


class Needed(NamedTuple):
    name: str  # the variant, after its group if it has one
    score: str
    effect: float  # the paper's change from the baseline
    images: int
    borrowed: bool  # whether the spread is another experiment's


def needed(results: Results, spare: Results) -> list[Needed]:
    """How many images would show each of the paper's changes, four times in five.

    The spread is this experiment's, or with too few records that of `spare`'s ClipTTT.
    """
    paper, found = results.experiment.paper, []
    rows = {(row.group, row.variant): row for row in results.rows}
    [usual] = [row for row in spare.rows if row.variant == "clipttt"]
    for key, theirs in paper.items():
        group, variant = ("", key) if isinstance(key, str) else key
        if variant not in results.records or bool(group) != bool(results.split_by):
            continue
        score = "chair_s" if "chair_s" in theirs else "chair_i"
        before = paper.get((group, results.baseline) if group else results.baseline)
        if not before or not (effect := theirs[score] - before[score]):
            continue
        row = rows.get((group, variant), usual)
        if row.paired_n < FEWEST_FOR_A_SPREAD or not _deviation(row, score):
            row = usual
        variance = _deviation(row, score) ** 2
        if score == "chair_s":  # to move by d points, d% of the captions must change
            variance = max(variance, abs(effect) * (100 - abs(effect)))
        images = math.ceil(2.8**2 * variance / effect**2)
        name = f"{results.split_by} {group}, {variant}" if group else variant
        found.append(Needed(name, score, effect, images, row is usual))
    return found
