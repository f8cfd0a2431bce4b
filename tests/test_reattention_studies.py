"""The judged experiments against a mock judge, and the analyses worked by hand."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from test_endpoint import KEY, completion, server  # noqa: F401

from benchmarks.random_models import TINY, random_clip, random_encoder, random_model
from hallutools.cli import main
from hallutools.data.coco import Box
from hallutools.experiments import analyses, attention_boxes, cases
from hallutools.experiments.design import Example, Setup
from hallutools.experiments.judging import NamedJudge
from hallutools.experiments.questions import share_inside
from hallutools.experiments.registry import EXPERIMENTS
from hallutools.experiments.results import Results
from hallutools.experiments.runner import recorded, run
from hallutools.experiments.variants import own
from hallutools.methods import clipttt
from hallutools.methods.decoding import Answer
from hallutools.models.embedders import Clip, SentenceEncoder
from hallutools.models.loading import Models
from hallutools.models.vlm import VLM

READY = completion("ready")


@pytest.fixture(scope="module")
def tiny():
    scorers = Clip(*random_clip()), SentenceEncoder(*random_encoder())
    return Models(VLM(*random_model("llava", TINY)), *scorers, max_new_tokens=3)


@pytest.fixture
def mock(server, tiny, tmp_path, monkeypatch):  # noqa: F811
    """The mock judge, with the tiny model and a two-question MMHal-Bench."""
    monkeypatch.setattr(Setup, "models", lambda _: tiny)
    brief = clipttt.Settings(steps=2, candidates=2)
    monkeypatch.setattr(clipttt.clipttt, "__defaults__", (brief, 0))
    monkeypatch.setenv("HALLUTOOLS_DATA", str(tmp_path / "data"))
    folder = tmp_path / "data" / "mmhal"
    (folder / "images").mkdir(parents=True)
    rows = []
    for name, kind in [("a1", "counting"), ("b2", "relation")]:
        Image.new("RGB", (48, 40), "teal").save(folder / "images" / f"{name}.jpg")
        about = {"image_id": name, "image_src": f"{name}.jpg", "question_type": kind}
        texts = {"question": "How many cups?", "gt_answer": "Nine.", "model_answer": ""}
        rows.append({**about, **texts, "image_content": ["Cup"]})
    (folder / "response_template.json").write_text(json.dumps(rows))
    return server


def ratings(*marks):
    return [READY, *(completion(f"Rating: {mark}") for mark in marks)]


def prompts(mock):
    contents = [sent["messages"][0]["content"] for _, _, sent in mock.seen]
    return [c if isinstance(c, str) else c[-1]["text"] for c in contents]


def test_mmhal_from_the_command_line(mock, tmp_path, capsys):
    (tmp_path / "prompt.txt").write_text("{} | {} | {} | {}")
    mock.replies += ratings(0, 5, 2, 1)
    judge = ["--judge", mock.url, "--judge-model", "m", "--judge-key-variable"]
    judge += ["JUDGE_KEY", "--judge-prompts", str(tmp_path / "prompt.txt")]
    out = tmp_path / "out"
    command = ["run", "mmhal", "--profile=paper", f"--out={out}", "--json", *judge]
    assert main(command) == 0
    rates = {
        (row["group"], row["variant"]): row["figures"]["hallucination_rate"]
        for row in json.loads(capsys.readouterr().out)["rows"]
    }
    assert rates["All", "greedy"]["ours"]["value"] == 100
    assert rates["All", "reattention"]["change"]["value"] == -50
    assert rates["All", "reattention"]["paper"] == 28.7
    assert rates["counting", "reattention"]["ours"]["value"] == 0
    assert prompts(mock)[1].startswith("Cup | How many cups? | Nine. | ")
    assert mock.seen[1][1]["authorization"] == f"Bearer {KEY}"
    written = "".join(path.read_text() for path in out.rglob("*.jsonl"))
    assert KEY not in written and mock.url not in written


def test_judged_records_of_an_earlier_version_still_open(mock, tmp_path):
    mock.replies += ratings(5, 1)
    then = EXPERIMENTS["mmhal"].variants[1].at_version(1)
    old = replace(EXPERIMENTS["mmhal"], variants=(then,))
    made = run(old, out=tmp_path, profile="paper", judge=NamedJudge(mock.url, "m"))
    read = recorded("mmhal", folder=tmp_path, profile="paper")
    assert read.finished("reattention") == made.finished("reattention") != []


def test_judges_never_mix_and_a_failure_loses_no_answer(mock, tmp_path):
    answered = []

    def mine(models, image, prompt, seed=0):
        answered.append(seed)
        return Answer("Two.")

    mmhal = replace(EXPERIMENTS["mmhal"], variants=(own(mine),))
    first, second = NamedJudge(mock.url, "first"), NamedJudge(mock.url, "second")
    mock.replies += ratings(6, "none")
    results = run(mmhal, out=tmp_path, judge=first)
    assert ["unparsable" in failure["error"] for failure in results.failures] == [True]
    assert results.figure("mine", "hallucination_rate", "All").ours.value == 0
    mock.replies += ratings(4)
    assert run(mmhal, out=tmp_path, judge=first).failures == []
    assert "judged by first" in str(recorded(mmhal, folder=tmp_path))

    mock.replies += ratings(1, 1)
    run(mmhal, out=tmp_path, judge=pickle.loads(pickle.dumps(second)))
    assert len(answered) == 2
    for judge, rating in [(first, 5), (second, 1)]:
        read = recorded(mmhal, folder=tmp_path, judge=judge)
        assert read.figure("mine", "rating", "All").ours.value == rating
    for other in (replace(first, prompts=["{}"]), replace(first, url=f"{mock.url}2")):
        assert not recorded(mmhal, folder=tmp_path, judge=other).finished("mine")
    with pytest.raises(ValueError, match=r"several judges' records \(first, second\)"):
        recorded(mmhal, folder=tmp_path)


@pytest.mark.parametrize("name", ["mmhal", "clipttt-judge", "clipttt-faithscore"])
def test_a_missing_or_wrong_judge_stops_before_any_work(name, mock, tmp_path):
    judge, out = NamedJudge(mock.url, "m"), tmp_path / "out"
    mock.replies += [(404, {"error": {"message": "no such model"}})]
    for wrong, message in [
        (None, "needs a judge"),
        (lambda prompt, image: "", "must be a NamedJudge"),
        (replace(judge, prompts=["{}"] * 2), "all its prompts"),
        (replace(judge, prompts=["-"] * (3 if "faith" in name else 1)), "0 {} slots"),
        (replace(judge, key_variable="NOT_SET"), "key_variable"),
        (judge, "no such model"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            run(name, out=out, judge=wrong)
    assert not out.exists() and len(mock.seen) == 1
    with pytest.raises(ValueError, match="pope takes no judge"):
        run("pope", out=out, judge=judge)


def on_one_square(name, **changes):
    whole = EXPERIMENTS[name]
    task = replace(whole.task, load=lambda _: Image.new("RGB", (48, 40), "teal"))
    one = {"images": lambda _: [1], "examples": lambda *_: [Example(1, "Describe.")]}
    return replace(whole, task=task, **one, **changes)


def test_the_comparison_asks_once_and_gives_each_mark_to_its_answer(mock, tmp_path):
    def longest(models, image, prompt, seed=0):
        return Answer("A teal square and nothing else at all.")

    mock.replies += [READY, completion("Accuracy: 1 2 3 4 5\nDetailedness: 6 7 8 9 10")]
    judge = NamedJudge(mock.url, "m", prompts=["{}<>{}<>{}<>{}<>{}"])
    comparison = on_one_square("clipttt-judge")
    results = run(comparison, add=[longest], out=tmp_path, judge=judge, profile="paper")
    shown = prompts(mock)[1].split("<>")
    assert results.failures == [] and len(mock.seen) == 2 and len(results.rows) == 5
    for name in results.records:
        place = int(results.figure(name, "accuracy").ours.value) - 1
        assert shown[place] == results.finished(name)[0]["text"]
        assert results.figure(name, "detailedness").ours.value == place + 6
    assert results.figure("clipttt", "accuracy").paper == 5.7


def test_faithscore(mock, tmp_path):
    facts = "Entities: There is a cup. There is a fork.\nRelations:\nColors:\nCounting:"
    replies = ["A cup. [D] A fork. [D] Nice. [A]", f"{facts}\nOther attributes:"]
    mock.replies += [READY, *map(completion, [*replies, "Yes", "No"] * 4)]
    judge = NamedJudge(mock.url, "m")
    results = run(on_one_square("clipttt-faithscore"), out=tmp_path, judge=judge)
    assert results.failures == [] and mock.replies == []
    for name in ("greedy", "vcd", "vap", "clipttt"):
        assert results.figure(name, "fact_score").ours.value == 50
        assert results.figure(name, "sentence_score").ours.value == 50


@given(*[st.integers(0, 60)] * 2, *[st.integers(1, 60)] * 2)
def test_cover_is_the_overlap_of_a_box_with_each_cell(x, y, width, height):
    box = Box("cup", x, y, width, height, False)
    cover = attention_boxes.covered([box, box], (8, 0, 104, 64), (2, 3))
    for row, column in np.ndindex(2, 3):
        cell = (8 + 32 * column, 32 * row, 40 + 32 * column, 32 * row + 32)
        overlap = share_inside(box, cell) * width * height / 32**2
        assert cover[row, column] == pytest.approx(overlap)


def test_a_flat_map_scores_chance_and_a_peak_scores_its_cell():
    top_right = [Box("cup", 50, 0, 50, 20, False)]
    halves = (0, 0, 50, 40), (50, 0, 100, 40)

    def verdict(cells, saliency):
        regions = list(zip(halves, saliency, strict=True))
        found = attention_boxes.Map("", cells, (0, 0, 100, 40), regions)
        return list(attention_boxes.judge(None, found, top_right).values())

    assert verdict([[0.25, 0.25]] * 2, [1, 1]) == [0.25, 0.25, 0.5, 0.5]
    assert verdict([[0.1, 0.7], [0.1, 0.1]], [0.1, 0.6]) == [1, 0.7, 1, 0]


@pytest.mark.parametrize(
    ("text", "truth", "right"),
    [
        ("No, probably not.", "no", True),
        ("Possibly three.", "3", True),
        ("There are two.", "3", False),
        ("Dark blue.", "black or dark", True),
        ("Multicolored.", "red", False),
    ],
)
def test_case_labels(text, truth, right):
    assert cases.is_right(text, truth) == right


def test_the_analyses_by_hand():
    def record(image, size, *steps, held=1):
        trace = [
            {
                "text": "Yes." if p > 0.5 else "No.",
                "uncertainty": u,
                "p_yes": p,
                "supports": [p],
                "rules": ["hedge"] * (0.2 < p < 0.8),
                "signals": {"token": u, "attention": -u},
            }
            for p, u in steps
        ]
        return {
            "example": {"image": image, "size": size, "split": ["adversarial"]},
            "verdict": {"present": size != "absent", "in_crops": [[held]] * len(steps)},
            "trace": {"steps": trace, "calls": 3 + 2 * len(steps)},
            "settings": {"threshold": 0.3},
        }

    records = [
        record(1, "small", (0.4, 0.6), (0.45, 0.5), (0.9, 0.2)),  # mended at 2
        record(1, "absent", (0.9, 0.5), (0.6, 0.7)),  # wrong, then hedged
        record(2, "large", (0.99, 0.1)),
        record(2, "large", (0.9, 0.55), (0.95, 0.55), held=0.4),
    ]
    results = Results(EXPERIMENTS["pope"], Setup(), {"reattention": records})
    expected = [
        (analyses.uncertainty_change(results), 100 * (-0.4 + 0.2) / 4),
        (analyses.uncertainty_change(results, 1, 2), -100 * 0.3 / 4),
        (analyses.accuracy_change(results, 0, 1), 0),
        (analyses.accuracy_change(results, 1, 2), 25),
        (analyses.accuracy_change(results, size="small"), 100),
        (analyses.most_converge(results), 0),
        (analyses.crop_gain(results), 50),
        (analyses.hedging_gap(results), 100),
        (analyses.combined_lead(results), 0),
    ]
    assert [m[0].value for m, _ in expected] == pytest.approx([v for _, v in expected])
    assert analyses.error_detectors(records)[0]["attention"].value == 25
    empty = replace(results, records={"reattention": []})
    for measure in (analyses.combined_lead, analyses.hedging_gap, analyses.crop_gain):
        assert measure(empty) == (None, 0)
