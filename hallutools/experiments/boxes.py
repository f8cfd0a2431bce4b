"""Counting and left/right questions, answered by COCO's boxes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hallutools.data import coco
from hallutools.experiments import captions
from hallutools.experiments.design import Example, Task
from hallutools.experiments.records import Record
from hallutools.metrics.box_questions import (
    BoxQuestion,
    box_counts,
    box_metrics,
    box_questions,
)
from hallutools.pooling import Scores, Weights

if TYPE_CHECKING:
    from hallutools.experiments.trials import Trial


def examples(profile: str, image: int) -> list[Example]:
    questions = box_questions(image, coco.labels(image))
    return [Example(image, q.text, q, tags={"kind": q.kind}) for q in questions]


def images(profile: str) -> list[int]:
    return [image for image in coco.split_ids("test") if examples(profile, image)]


def judge(trial: "Trial", answer: Any, question: BoxQuestion) -> Record:
    return {"counts": box_counts(question, answer.text)}


def scores(verdicts: Sequence[Record], weights: Weights) -> Scores:
    return box_metrics([verdict["counts"] for verdict in verdicts], weights)


SHOWN = {
    "count_accuracy": "Counts right",
    "count_blind": "Best constant count",
    "side_accuracy": "Sides right",
    "left_ratio": "Said left",
    "unclear": "Unclear",
}
BOX_QUESTIONS = Task("boxes", captions.load_coco, judge, scores, SHOWN, version=2)
