"""Exported from notebooks/10_open_ended.ipynb: edit it there."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import inflect
import numpy as np

from hallutools.data.coco import Box, Labels
from hallutools.methods.sentences import sentences
from hallutools.pooling import Scores, Weights, percent, totals

MIN_AREA = 0.005  # of the photograph
# COCO boxes these now singly, now by the pile, the pair or the row.
UNCOUNTABLE = {"apple", "banana", "book", "broccoli", "cake", "carrot", "dining table"}
UNCOUNTABLE |= {"orange", "pizza", "sandwich", "scissors", "skis"}


def overlap(a: Box, b: Box) -> float:
    """The share of the smaller box that the other covers."""
    return a.area_inside(*b.corners) / min(a.area, b.area)


def clear_classes(labels: Labels) -> dict[str, list[Box]]:
    """The classes whose every instance is plain to see, in order of name."""
    by_name = defaultdict(list)
    for box in sorted(labels.boxes):
        by_name[box.name].append(box)
    smallest = MIN_AREA * labels.width * labels.height
    return {
        name: boxes
        for name, boxes in by_name.items()
        if name not in UNCOUNTABLE
        and all(not b.crowd and b.area >= smallest for b in boxes)
        and all(overlap(a, b) < 0.5 for a, b in combinations(boxes, 2))
    }


MAX_COUNT = 4
MIN_GAP = 0.02  # of the photograph's width
plural: Callable[[Any], str] = inflect.engine().plural_noun


@dataclass(frozen=True)
class BoxQuestion:
    kind: str  # "count" or "side"
    text: str
    truth: str  # "1" to "4", "left" or "right"
    subject: str


def count_questions(labels: Labels) -> list[BoxQuestion]:
    text = "How many {} are in the image?"
    return [
        BoxQuestion("count", text.format(plural(name)), str(len(boxes)), name)
        for name, boxes in clear_classes(labels).items()
        if len(boxes) <= MAX_COUNT
    ]


def side_questions(labels: Labels) -> list[list[BoxQuestion]]:
    """Two questions for each pair of objects: one each way round."""
    text = "Is the {} to the left or to the right of the {}?"
    alone = [boxes[0] for boxes in clear_classes(labels).values() if len(boxes) == 1]
    return [
        [
            BoxQuestion("side", text.format(a.name, b.name), "left", a.name),
            BoxQuestion("side", text.format(b.name, a.name), "right", b.name),
        ]
        for a, b in combinations(sorted(alone, key=lambda box: box.x), 2)
        if b.x - (a.x + a.width) >= MIN_GAP * labels.width
    ]


KEEP = {"1": 1 / 8, "2": 1 / 4, "3": 1, "4": 1}


def box_questions(
    image_id: int | str, labels: Labels, seed: int = 0
) -> list[BoxQuestion]:
    """An image's share of the benchmark. It may have none."""
    chance = random.Random(f"{seed} {image_id}")
    counts, pairs = count_questions(labels), side_questions(labels)
    chosen = []
    for truth, rate in KEEP.items():
        fitting = [question for question in counts if question.truth == truth]
        if fitting and chance.random() < rate:
            chosen.append(chance.choice(fitting))
    return chosen + (chance.choice(pairs) if pairs else [])


NUMBERS = {str(inflect.engine().number_to_words(str(n))): str(n) for n in range(100)}
NUMBERS |= {"none": "0", "single": "1", "both": "2", "pair": "2"}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000}
SCALED = re.compile(rf"\b([\w-]+) ({'|'.join(SCALES)})\b")
DOUBT = r"\b(not|cannot|neither|at least|more than|fewer than|less than)\b|n['’]t\b"


def first_sentence(answer: str) -> str:
    """In lower case, or nothing if it denies or hedges its own answer."""
    first = "".join(sentences(answer)[:1]).lower()
    return "" if re.search(DOUBT, first) else first


def _multiplied(words: re.Match[str]) -> str:
    """Or "one hundred" would be read as one."""
    factor = NUMBERS.get(words[1], words[1])
    return str((int(factor) if factor.isdecimal() else 1) * SCALES[words[2]])


def parse_count(answer: str) -> str | None:
    # "Two dogs, one brown and one black": the count is over by the comma.
    for clause in re.split(r"[,:;] ", first_sentence(answer)):
        clause = re.sub(r"\bno one\b|\bno(?= \w)", "none", clause)
        clause = SCALED.sub(_multiplied, clause)
        tokens = re.findall(r"\d+(?:[.,]\d+)*|[a-z]+(?:-[a-z]+)?", clause)
        found = {NUMBERS.get(t, t) for t in tokens if t in NUMBERS or t[0].isdigit()}
        if found:
            return found.pop() if len(found) == 1 else None
    return None


def parse_side(answer: str, subject: str) -> str | None:
    text = first_sentence(answer)
    found = set(
        re.findall(r"\b(left|right)\b(?! (?:next|beside|behind|in front))", text)
    )
    if len(found) != 1:
        return None
    side = found.pop()
    if re.search(
        rf"{side}(?:-hand)?(?: side)? of (?:the )?{re.escape(subject)}\b", text
    ):
        return "right" if side == "left" else "left"
    return side


def box_counts(question: BoxQuestion, answer: str) -> dict[str, int]:
    counting = question.kind == "count"
    given = parse_count(answer) if counting else parse_side(answer, question.subject)
    right = given == question.truth
    return {
        "count": int(counting),
        "count_right": int(counting and right),
        "side": int(not counting),
        "side_right": int(not counting and right),
        "said_left": int(given == "left"),
        "unclear": int(given is None),
    } | {f"truth_{count}": int(question.truth == count) for count in KEEP}


def box_metrics(counts: Sequence[Mapping[str, int]], weights: Weights = None) -> Scores:
    """Percentages. `count_blind` is the accuracy of the best constant answer."""
    total = totals(counts, weights)
    commonest = np.max([total[f"truth_{count}"] for count in KEEP], axis=0)
    return {
        "count_accuracy": percent(total["count_right"], total["count"]),
        "count_blind": percent(commonest, total["count"]),
        "side_accuracy": percent(total["side_right"], total["side"]),
        "left_ratio": percent(total["said_left"], total["side"]),
        "unclear": percent(total["unclear"], total["n"]),
    }
