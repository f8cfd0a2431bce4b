"""CHAIR, POPE and intervals, against published scores and closed forms."""

import json
import math
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from hallutools import truth
from hallutools.data import coco, nocaps, pope
from hallutools.metrics.chair import (
    build_vocabulary,
    chair_counts,
    chair_metrics,
    find_mentions,
    true_objects,
)
from hallutools.metrics.intervals import intervals, paired_intervals
from hallutools.metrics.pope import (
    auroc,
    is_unclear,
    make_questions,
    pope_counts,
    pope_metrics,
    says_yes,
)

PETS = build_vocabulary({"dog": ["dog", "puppy"], "cat": ["cat"], "bed": ["bed"]})


@pytest.mark.parametrize(
    ("caption", "classes"),
    [
        ("A bus, two buses", ["bus", "bus"]),
        ("wine glasses and a wine glass", ["wine glass", "wine glass"]),
        ("Skis, a ski, scissors", ["skis", "skis", "scissors"]),
        ("knives and mice", ["knife", "mouse"]),
        ("people, persons, women, children", ["person"] * 4),
        ("hot dogs, a teddy bear", ["hot dog", "teddy bear"]),
        ("It is hot. Dogs pant.", ["dog"]),
        ("a baby elephant, adult zebras, a baby animal", ["elephant", "zebra"]),
        ("a baby on a passenger train", ["person", "train"]),
        ("home plate by the train tracks", []),
        ("a bow tie", ["tie"]),
        ("the seat of the toilet", ["toilet"]),
        ("a seat", ["chair"]),
        ("a motor bike, a cheesecake, an iPhone", ["motorcycle", "cake", "cell phone"]),
        ("**Dog**: the man’s _cat_", ["dog", "person", "cat"]),
        ("clear skies, a carpet, a cat-like glare", []),
    ],
)
def test_official_vocabulary(data_folder, caption, classes):
    assert [m.name for m in find_mentions(caption, truth.coco_vocabulary())] == classes


def test_chair_agrees_with_the_common_script(data_folder):
    published = json.loads(
        (data_folder / "chair/published_llava15_scored.json").read_bytes()
    )
    rows, overall = published["sentences"], published["overall_metrics"]
    counts = [
        chair_counts(row["caption"], row["mscoco_gt_words"], truth.coco_vocabulary())
        for row in rows
    ]
    ours = chair_metrics(counts)
    assert ours["chair_s"] == pytest.approx(100 * overall["CHAIRs"], abs=1.0)
    assert ours["chair_i"] == pytest.approx(100 * overall["CHAIRi"], abs=0.3)
    assert ours["recall"] == pytest.approx(100 * overall["Recall"], abs=0.5)
    verdicts = [row["metrics"]["CHAIRs"] for row in rows]
    assert np.equal([c["hallucinated"] for c in counts], verdicts).mean() >= 0.97


def test_coco_truth_is_the_published_truth(data_folder):
    rows = json.loads(
        (data_folder / "chair/published_llava15_scored.json").read_bytes()
    )
    theirs = {row["image_id"]: set(row["mscoco_gt_words"]) for row in rows["sentences"]}
    shared = theirs.keys() & {*coco.split_ids("tune"), *coco.split_ids("test")}
    assert shared
    assert {i: truth.coco_truth(i) for i in shared} == {i: theirs[i] for i in shared}


def test_chair_worked_by_hand():
    counts = [
        chair_counts("A dog and a cat. The cat naps.", {"dog", "bed"}, PETS),
        chair_counts("Two puppies.", {"dog"}, PETS),
    ]
    assert chair_metrics(json.loads(json.dumps(counts))) == pytest.approx(
        {
            "chair_s": 50,
            "chair_i": 50,
            "recall": 200 / 3,
            "precision": 200 / 3,
            "f1": 200 / 3,
            "words": 5,
        }
    )


@pytest.mark.filterwarnings("error")
def test_captions_that_name_nothing_score_zero():
    counts = [chair_counts("", set(), PETS)]
    assert set(chair_metrics(counts).values()) == {0}
    with pytest.raises(ValueError, match="nothing to score"):
        chair_metrics([])


def test_truth_joins_labels_and_human_captions():
    assert true_objects(["Dog"], ["A cat."], PETS) == {"dog", "cat"}
    with pytest.raises(ValueError, match="'yak'"):
        true_objects(["yak"], [], PETS)


@given(st.text(), st.text())
def test_a_mention_points_at_its_words(before, after):
    caption = f"{before}. Puppies. {after}"
    mentions = find_mentions(caption, PETS)
    assert ("Puppies", "dog") in [(caption[m.start : m.end], m.name) for m in mentions]


def test_nocaps_labels_become_coarse_classes(data_folder):
    labels = nocaps.Labels(frozenset({"Bat (Animal)", "Man"}), ("Two guitars.",))
    assert truth.nocaps_truth(labels) == {"animal", "person", "musical instrument"}
    assert len(nocaps.synonyms()) == 90
    for domain in nocaps.DOMAINS:
        assert all(map(truth.nocaps_truth, nocaps.examples(domain).values()))


@pytest.mark.parametrize(
    ("answer", "yes", "unclear"),
    [
        ("Yes.", True, False),
        ("no, there isn't", False, False),
        ("Yes, a snowboard", True, False),
        ("There is no dog.", False, False),
        ("Yes. It is not large.", True, False),
        ("Not sure", True, True),
        ("I am not sure", False, True),
        ("NO", True, True),
        ("", True, True),
    ],
)
def test_pope_verdicts_are_the_official_ones(answer, yes, unclear):
    assert (says_yes(answer), is_unclear(answer)) == (yes, unclear)


def test_pope_worked_by_hand():
    cases = [("Yes", True)] * 3 + [("Yes", False), ("No", False)] + [("No", True)] * 3
    assert pope_metrics([pope_counts(*case) for case in cases]) == pytest.approx(
        {"accuracy": 50, "precision": 75, "recall": 50, "f1": 60, "yes_ratio": 50}
    )


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.integers(0, 3))))
def test_weighted_auroc_is_mann_whitney_on_repeated_rows(rows):
    yes = [score for score, present, k in rows for _ in range(k) if present]
    no = [score for score, present, k in rows for _ in range(k) if not present]
    assume(yes and no)
    scores, present, weights = zip(*rows, strict=True)
    expected = mannwhitneyu(yes, no, method="asymptotic").statistic / len(yes) / len(no)
    assert auroc(scores, present, np.array([weights])) == pytest.approx([expected])


@pytest.mark.filterwarnings("error")
def test_auroc_of_one_kind_is_undefined():
    assert math.isnan(auroc([0.2, 0.9], [True, True]))


POOL = [{"car", "bus"}] * 5 + [{"cup"}] * 4 + [{"dog", "kite"}, {"cat", "bed"}]
POOL += [{"owl", "tree"}]


def test_absent_objects_follow_the_split():
    def asked(split):
        questions = make_questions("1", {"dog", "cat", "owl"}, POOL, split)
        return [question.text.split()[3] for question in questions]

    assert asked("popular")[1::2] == ["bus", "car", "cup"]
    names = asked("adversarial")
    pairs = dict(zip(names[::2], names[1::2], strict=True))
    assert pairs == {"dog": "kite", "cat": "bed", "owl": "tree"}
    with pytest.raises(ValueError, match="image 7 needs three"):
        make_questions("7", {"dog", "cat"}, POOL, "random")


@given(st.sampled_from(pope.SPLITS), st.integers(), st.randoms(use_true_random=False))
def test_questions_are_balanced_distinct_and_repeatable(split, seed, chance):
    present = ["dog", "cat", "owl", "cup"]
    questions = make_questions("1", present, POOL, split, seed)
    assert [q.present for q in questions] == [True, False] * 3
    assert [q.text.split()[3] in present for q in questions] == [True, False] * 3
    assert len({q.text for q in questions}) == 6
    present, pool = chance.sample(present, 4), chance.sample(POOL, len(POOL))
    assert make_questions("1", present, pool, split, seed) == questions


def test_pope_style_questions_on_our_splits(data_folder):
    ids = truth.pope_style_ids("test")
    assert (len(ids), len(truth.pope_style_ids("tune"))) == (174, 66)
    wordings = {q.text for s in pope.SPLITS for q in pope.official_questions(s)}
    built = [truth.pope_style_questions(i, "popular") for i in ids[:20]]
    assert {q.text for questions in built for q in questions} <= wordings
    assert built != [truth.pope_style_questions(i, "popular", 1) for i in ids[:20]]


def mean_of(values):
    return lambda weights: {"mean": weights @ values / weights.sum(-1)}


def test_an_interval_has_the_binomial_width():
    values = np.arange(500) % 2
    found = intervals(mean_of(values), range(500))["mean"]
    half = 1.96 * math.sqrt(0.25 / 500)
    assert found == pytest.approx((0.5, 0.5 - half, 0.5 + half), abs=0.005)
    assert intervals(mean_of(values), range(500))["mean"] == found


def test_copies_of_an_image_do_not_narrow_its_interval():
    values, images = np.random.default_rng(0).random(40), np.arange(40)
    copied = intervals(mean_of(np.tile(values, 6)), np.tile(images, 6))["mean"]
    assert copied == pytest.approx(intervals(mean_of(values), images)["mean"])


def test_pairing_cancels_what_two_methods_share():
    values = np.random.default_rng(0).normal(0, 10, 50)
    change = paired_intervals(mean_of(values + 1), mean_of(values), range(50))["mean"]
    assert change == pytest.approx((1, 1, 1))
    assert not change.holds_zero


@pytest.mark.filterwarnings("error")
def test_intervals_of_one_image_and_of_constant_data():
    counts = [chair_counts("A dog.", {"dog"}, PETS)] * 3
    metrics = partial(chair_metrics, counts)
    alone = intervals(metrics, ["a"] * 3)["recall"]
    assert alone.value == 100 and math.isnan(alone.low) and math.isnan(alone.high)
    assert intervals(metrics, ["a", "b", "c"])["recall"] == (100, 100, 100)
    assert paired_intervals(metrics, metrics, ["a", "b", "c"])["recall"].holds_zero


def test_rows_with_no_score_in_common_have_no_paired_interval():
    def counting(name):
        return lambda weights: {name: weights.sum(-1)}

    assert paired_intervals(counting("a"), counting("b"), [1, 2, 3]) == {}
