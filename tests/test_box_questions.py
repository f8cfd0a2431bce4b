from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallutools.data import coco
from hallutools.data.coco import Box, Labels
from hallutools.metrics.box_questions import (
    BoxQuestion,
    box_counts,
    box_metrics,
    box_questions,
    count_questions,
    parse_count,
    parse_side,
    side_questions,
)


def box(name, x, size=10, crowd=False):
    return Box(name, x, 0, size, size, crowd)


def scene(*boxes):
    return Labels(100, 100, tuple(boxes), ())


def test_questions_worked_by_hand():
    labels = scene(box("knife", 0), box("knife", 20), box("dog", 70), box("bus", 40))
    assert [(q.text, q.truth) for q in count_questions(labels)] == [
        ("How many buses are in the image?", "1"),
        ("How many dogs are in the image?", "1"),
        ("How many knives are in the image?", "2"),
    ]
    (pair,) = side_questions(labels)
    assert [(q.text, q.truth) for q in pair] == [
        ("Is the bus to the left or to the right of the dog?", "left"),
        ("Is the dog to the left or to the right of the bus?", "right"),
    ]


@pytest.mark.parametrize(
    "boxes",
    [
        [box("dog", 0, crowd=True)],
        [box("dog", 0), box("dog", 20, crowd=True)],
        [box("dog", 0), box("dog", 20, size=3)],
        [box("dog", 0, size=0), box("dog", 0, size=0)],
        [box("dog", 0), box("dog", 2)],
        [box("dog", x) for x in range(0, 50, 10)],
        [box("banana", 0)],
    ],
)
def test_a_disputable_class_is_never_asked_about(boxes):
    labels = scene(*boxes, box("cat", 80))
    assert [q.subject for q in count_questions(labels)] == ["cat"]
    assert side_questions(labels) == []


@pytest.mark.parametrize("x", [0, 5, 10, 11])
def test_no_side_question_without_a_gap(x):
    assert side_questions(scene(box("dog", 0), box("cat", x))) == []


BOXES = st.lists(
    st.builds(box, st.sampled_from("bcdfg"), st.integers(0, 90)), max_size=6
)


@given(BOXES)
def test_a_mirror_swaps_every_side(boxes):
    def truths(boxes):
        pairs = side_questions(scene(*boxes))
        return {q.text: q.truth == "left" for pair in pairs for q in pair}

    mirror = [b._replace(x=90 - b.x) for b in boxes]
    assert truths(mirror) == {text: not left for text, left in truths(boxes).items()}


@given(BOXES, st.integers(), st.randoms())
def test_questions_depend_on_the_id_and_seed_alone(boxes, image_id, chance):
    before = box_questions(image_id, scene(*boxes), seed=3)
    box_questions(image_id + 1, scene(*boxes))
    chance.shuffle(boxes)
    assert box_questions(str(image_id), scene(*boxes), seed=3) == before


def test_cocos_questions_are_balanced_and_change_with_the_seed(data_folder):
    def asked(seed):
        ids = coco.split_ids("test")
        return [q for i in ids for q in box_questions(i, coco.labels(i), seed)]

    truths = Counter(question.truth for question in asked(0))
    counts = [truths[count] for count in "1234"]
    assert truths["left"] == truths["right"] > 50
    assert min(counts) > 0 and max(counts) < 0.45 * sum(counts)
    assert asked(0) != asked(1)


@pytest.mark.parametrize(
    ("answer", "count"),
    [
        ("One hundred.", "100"),
        ("There are two dozen eggs.", "24"),
        ("About a thousand.", "1000"),
        ("3.", "3"),
        ("There are **Two** dogs. One is brown.", "2"),
        ("In this image, there are two dogs, one brown and one black.", "2"),
        ("There are two (2) dogs.", "2"),
        ("There is a single dog.", "1"),
        ("There are no dogs.", "0"),
        ("There is no one.", "0"),
        ("No, there are 12.", "12"),
        ("Twenty-one.", "21"),
        ("1,000", "1,000"),
        *[(a, None) for a in ("", "Two or three.", "2-3", "Someone.", "Several.")],
        *[(a, None) for a in ("Not two.", "At least two.", "There isn't one.")],
    ],
)
def test_parse_count(answer, count):
    assert parse_count(answer) == count


@pytest.mark.parametrize(
    ("answer", "side"),
    [
        ("Left.", "left"),
        ("The cup is to the RIGHT of the spoon. A fork is on the left.", "right"),
        ("The spoon is to the right of the cup.", "left"),
        ("The spoon is on the left side of the cup in the image.", "right"),
        ("It is left of the cupboard.", "left"),
        ("It is upright and bright, on the left.", "left"),
        *[(a, None) for a in ("", "Yes.", "Left or right.", "It is not on the left.")],
        ("It is right next to the spoon.", None),
    ],
)
def test_parse_side(answer, side):
    assert parse_side(answer, "cup") == side


def test_metrics_worked_by_hand():
    rows = [("count", "2", "Two."), ("count", "2", "1"), ("count", "1", "Many.")]
    rows += [("side", "left", "Left."), ("side", "right", "Left.")]
    counts = [box_counts(BoxQuestion(k, "", t, "cup"), a) for k, t, a in rows]
    assert box_metrics(counts) == pytest.approx(
        {
            "count_accuracy": 100 / 3,
            "count_blind": 200 / 3,
            "side_accuracy": 50,
            "left_ratio": 100,
            "unclear": 20,
        }
    )
