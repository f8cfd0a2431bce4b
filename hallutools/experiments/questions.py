"""POPE's yes/no questions; the calibrated baseline; and re-attention's variants."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from math import sqrt
from typing import TYPE_CHECKING, Any

from hallutools.asking import answer_each
from hallutools.data import coco, pope
from hallutools.experiments import captions
from hallutools.experiments.design import (
    Batched,
    Example,
    Experiment,
    Setup,
    Task,
    Variant,
)
from hallutools.experiments.records import Record
from hallutools.experiments.variants import method
from hallutools.metrics.pope import auroc, pope_counts, pope_metrics, says_yes
from hallutools.pooling import Scores, Weights
from hallutools.truth import pope_style_ids, pope_style_questions

if TYPE_CHECKING:
    from hallutools.experiments.trials import Trial


def images(profile: str) -> list[int]:
    return captions.images(profile) if profile == "paper" else pope_style_ids("test")


def _tune_images(profile: str) -> list[int]:
    tested = set(images(profile))  # some of the official images are in `tune`
    return [image for image in pope_style_ids("tune") if image not in tested]


@cache
def _official(split: str) -> dict[int, list[pope.Question]]:
    by_image = defaultdict(list)
    for question in pope.official_questions(split):
        by_image[coco.parse_id(question.image)].append(question)
    return by_image


def _questions(profile: str, image: int, split: str) -> list[pope.Question]:
    if profile != "paper":
        return pope_style_questions(image, split)
    if image not in _official(split):
        raise ValueError(f"image {image} is not one of POPE's official images")
    return _official(split)[image]


def _example(image: int, text: str, present: bool, splits: list[str]) -> Example:
    name = re.sub(r"^Is there an? | in the \w+\?$", "", text)
    boxes = [box for box in coco.labels(image).boxes if present and box.name == name]
    box = max(boxes, key=lambda box: box.area, default=None)
    size = "absent"
    if box:  # COCO's limits, on the largest box
        side = sqrt(box.area)
        size = "small" if side < 32 else "medium" if side < 96 else "large"
    return Example(image, text, (present, box), tags={"split": splits, "size": size})


def asked(*splits: str) -> Callable[[str, int], list[Example]]:
    """Examples of these splits. A question that several share is one example."""

    def examples(profile: str, image: int) -> list[Example]:
        splits_of = defaultdict(list)
        for split in splits:
            for question in _questions(profile, image, split):
                splits_of[question.text, question.present].append(split)
        return [_example(image, *key, among) for key, among in splits_of.items()]

    return examples


def share_inside(box: coco.Box, crop: Sequence[float]) -> float:
    return box.area_inside(*crop) / box.area if box.area else 0.0


def judge(trial: "Trial", answer: Any, truth: tuple[bool, coco.Box | None]) -> Record:
    present, box = truth
    steps = getattr(answer, "steps", None) if hasattr(answer, "calls") else None
    p_yes = getattr(steps[-1] if steps else answer, "p_yes", None)
    verdict = {
        "counts": pope_counts(answer.text, present),
        "present": present,
        # An answer with no probability is ranked by its word alone.
        "p_yes": float(says_yes(answer.text)) if p_yes is None else p_yes,
    }
    if steps and box:
        crops = [[check.box for check in step.checks] for step in steps]
        verdict["in_crops"] = [[share_inside(box, c) for c in step] for step in crops]
    return verdict


def scores(verdicts: Sequence[Record], weights: Weights) -> Scores:
    chances, present = [v["p_yes"] for v in verdicts], [v["present"] for v in verdicts]
    rates = pope_metrics([verdict["counts"] for verdict in verdicts], weights)
    return rates | {"auroc": 100 * auroc(chances, present, weights)}


SHOWN = {"accuracy": "Accuracy", "f1": "F1", "yes_ratio": "Yes ratio", "auroc": "AUROC"}
YES_NO = Task("yes-no", captions.load_coco, judge, scores, SHOWN, split_by="split")


@dataclass(frozen=True)
class YesNo:
    text: str
    p_yes: float


def _p_yes(trials: Sequence["Trial"]) -> list[float]:
    from hallutools.experiments.trials import once_each
    from hallutools.methods.verification import yes_probabilities
    from hallutools.models.interface import Query

    def compute(lot: Sequence["Trial"]) -> list[float]:
        queries = [Query(trial.image, trial.prompt) for trial in lot]
        return yes_probabilities(lot[0].models.vlm, queries)

    return once_each(trials, _p_yes, compute)


def _greedy(trials: Sequence["Trial"], settings: None) -> list[YesNo]:
    answers = answer_each("greedy", trials[0].models, [t.question for t in trials])
    return [YesNo(a.text, p) for a, p in zip(answers, _p_yes(trials), strict=True)]


def _at_threshold(trials: Sequence["Trial"], settings: Record) -> list[YesNo]:
    cut = settings["threshold"]
    return [YesNo("Yes" if p > cut else "No", p) for p in _p_yes(trials)]


def best_threshold(chances: Sequence[float], present: Sequence[bool]) -> float:
    """The most accurate cut between two chances; of equals, the nearest to one half."""
    cuts = [0.5, *((a + b) / 2 for a, b in pairwise(sorted({0.0, *chances, 1.0})))]

    def merit(cut: float) -> tuple[int, float]:
        pairs = zip(chances, present, strict=True)
        return sum((p > cut) == truth for p, truth in pairs), -abs(cut - 0.5)

    return max(cuts, key=merit)


def calibrate(setup: Setup, splits: Collection[str] = pope.SPLITS) -> Record:
    """From the book's records of the `tune` images, or for another model from new."""
    from hallutools.experiments.runner import examples_of, recorded, run

    same: dict[str, Any] = {"profile": setup.profile, "model": setup.model}
    wanted = len(examples_of(TUNE, setup.profile))
    records = recorded(TUNE, **same).finished("one-half")
    if len(records) != wanted:
        results = run(TUNE, out=setup.out, workers=setup.workers, **same)
        if results.failures:
            cause = results.failures[0]["error"]
            raise ValueError(f"calibration needs every tune image: {cause}")
        records = results.finished("one-half")
    # Once for each split that asks it, which keeps yes and no in balance.
    rows = [r["verdict"] for r in records for s in r["example"]["split"] if s in splits]
    threshold = best_threshold([r["p_yes"] for r in rows], [r["present"] for r in rows])
    return {"threshold": threshold}


GREEDY = replace(method("greedy"), answer=Batched(_greedy))
ONE_HALF = Variant(
    "one-half",
    Batched(_at_threshold),
    {"name": "threshold", "version": 1},
    settings=lambda setup: {"threshold": 0.5},
)
CALIBRATED = replace(ONE_HALF, name="calibrated", settings=calibrate)
TUNE = Experiment(
    "pope-tune",
    "The chances of yes on the tune images, which calibrate greedy's threshold",
    YES_NO,
    _tune_images,
    lambda profile, image: asked(*pope.SPLITS)("laptop", image),
    (ONE_HALF,),
    n=66,
    paper_n=53,
    reattention=True,
)


def _compact(answer: Any) -> Record:
    steps = [
        {
            **{
                k: getattr(step, k) for k in ("text", "signals", "uncertainty", "p_yes")
            },
            "boxes": [check.box for check in step.checks],
            "supports": [check.support for check in step.checks],
            "rules": [edit.rule for edit in step.edits],
        }
        for step in answer.steps
    ]
    return {"steps": steps, "stopped": answer.stopped, "calls": answer.calls}


def reattention(
    name: str = "reattention", aim: str = "least_attended", **changes: Any
) -> Variant:
    """Like `method("reattention", ...)`, with a compact trace. `aim` names the
    function of `hallutools.methods.regions` that places the crops."""

    def answers(trials: Sequence["Trial"], settings: Any) -> Any:
        from hallutools import batches
        from hallutools.methods import regions
        from hallutools.models.remembering import Remembering

        # Variants that sample alike share their drafts, readings and crop questions.
        first, questions = trials[0], [trial.question for trial in trials]
        sampling = settings.samples, settings.temperature, *(t.seed for t in trials)
        models = copy.copy(first.models)
        models.vlm = first.once(
            (Remembering, sampling), lambda: Remembering(models.vlm)
        )
        options = {"settings": settings, "aim": getattr(regions, aim)}
        return batches.reattention(models, questions, **options)

    plain = method("reattention", name, **changes)
    recipe = {**plain.recipe, "aim": aim}
    return replace(plain, answer=Batched(answers), recipe=recipe, trace=_compact)


def on_yes_no(variant: Variant) -> Variant:
    """Re-attention's version 2 changed counts alone, so these records stay valid."""
    return variant.at_version(1) if variant.recipe["version"] == 2 else variant
