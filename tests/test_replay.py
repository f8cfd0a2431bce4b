"""Replay the book's records, to catch a method that changed but kept its version.

After a deliberate change, raise the version in `hallutools.asking.METHODS` and record
again with `hallutools run EXPERIMENT --out notebooks/results`.
"""

import hashlib
from dataclasses import replace

import pytest
from safetensors.numpy import load_file

from hallutools.experiments.captions import load_coco
from hallutools.experiments.records import BOOK, plain, recorded_settings
from hallutools.experiments.registry import EXPERIMENTS
from hallutools.experiments.runner import recorded
from hallutools.experiments.trials import Trial, picture
from hallutools.methods.decoding import derive_seed
from hallutools.methods.second_look import second_look
from hallutools.models.prompts import pixel_hash

pytestmark = pytest.mark.usefixtures("data_folder")


def replay(models, experiment, name, choose=lambda records: records[0], **changes):
    """A record of the book's first image, and the same variant's answer today."""
    experiment = EXPERIMENTS[experiment]
    [variant] = [v for v in experiment.variants if v.name == name]
    book = recorded(experiment, 1)
    assert book.finished(name), f"the book has no record of {name} at this version"
    record = choose(book.finished(name))
    examples = experiment.examples("laptop", record["example"]["image"])
    [example] = [e for e in examples if e.id == record["id"]]
    image = picture(experiment.task, example, 0)
    settings = variant.settings(book.setup)
    assert pixel_hash(image) == record["pixels"]
    assert recorded_settings(settings) == record["settings"]
    assert book.setup.provenance()["models"] == record["models"]
    settings = {name: replace(settings, **changes) if changes else settings}
    texts = {v.name: book.finished(v.name)[0]["text"] for v in variant.needs}
    trial = Trial(
        models, image, example.prompt, derive_seed(0, example.id), settings, texts
    )
    return record, plain(variant.trace(answer := trial.answer(variant))), answer.text


@pytest.mark.parametrize("name", ["greedy", "vcd", "pai", "nl-means"])
def test_the_opening_of_a_description(models, name):
    record, _, text = replay(models.with_limit(40), "clipttt-main", name)
    assert text and record["text"].startswith(text)


def test_the_openings_of_the_sixteen_candidates(models):
    record, trace, _ = replay(models.with_limit(12), "clipttt-main", "best-of-16")
    pairs = list(zip(record["trace"]["candidates"], trace["candidates"], strict=True))
    assert len(pairs) == 16 and all(new and old.startswith(new) for old, new in pairs)


def test_matched_length(models):
    record, _, text = replay(models, "clipttt-main", "matched-length")
    assert text == record["text"]


def test_the_start_of_a_clipttt_run(models):
    # The first update is the same under a schedule of any length.
    record, trace, _ = replay(models, "clipttt-main", "clipttt", steps=2)
    then = record["trace"]
    assert trace["labels"][0]["text"] == then["labels"][0]["text"]
    assert trace["labels"][0]["scores"] == pytest.approx(
        then["labels"][0]["scores"], abs=0.01
    )
    assert trace["losses"] == pytest.approx(then["losses"][:2], abs=2e-4)
    assert trace["scores"][0] == pytest.approx(then["scores"][0], abs=0.01)


def test_the_first_round_of_cgd(models):
    record, trace, _ = replay(models.with_limit(56), "clipttt-rivals", "cgd")
    assert trace["rounds"][0] == pytest.approx(record["trace"]["rounds"][0], abs=1e-4)


def test_the_probes_and_answer_of_vap(models):
    record, trace, text = replay(models, "clipttt-rivals", "vap")
    assert trace["objectives"] == pytest.approx(record["trace"]["objectives"], abs=1e-4)
    assert text == record["text"]


def test_the_books_learnt_start_is_the_one_that_its_records_used():
    [path] = (BOOK / "clipttt-meta").glob("start.*")
    start = load_file(path)
    digest = hashlib.sha256(start["weights"].tobytes()).hexdigest()
    book = recorded("clipttt-meta")
    used = {
        (record["settings"]["sha256"], record["settings"]["images"])
        for name in ("meta-clipttt", "meta-12-steps", "start-alone")
        for record in book.finished(name)
    }
    assert used == {(digest, int(start["done"]))}


@pytest.mark.parametrize("name", ["greedy", "calibrated"])
def test_a_yes_or_no(models, name):
    record, trace, text = replay(models, "pope", name)
    assert text == record["text"]
    assert trace["p_yes"] == pytest.approx(record["trace"]["p_yes"], abs=1e-3)


def test_the_longest_run_of_reattention(models):
    def longest(records):
        return max(records, key=lambda record: record["trace"]["calls"])

    record, trace, text = replay(models, "pope", "reattention", longest)
    assert (text, trace["calls"]) == (record["text"], record["trace"]["calls"])
    for now, then in zip(trace["steps"], record["trace"]["steps"], strict=True):
        assert now["boxes"] == then["boxes"]
        for name in ("p_yes", "uncertainty", "signals"):
            assert now[name] == pytest.approx(then[name], abs=1e-3)


@pytest.mark.parametrize("experiment", ["second-look-clean", "second-look-pope"])
def test_second_look_as_recorded_and_as_asked(models, experiment):
    record, _, text = replay(models, experiment, "second-look")
    image = load_coco(record["example"]["image"])
    prompt, seed = record["example"]["prompt"], derive_seed(0, record["id"])
    assert text == second_look(models, image, prompt, seed=seed).text == record["text"]


def test_the_book_holds_no_records_of_an_older_version():
    for folder in filter(lambda path: path.name in EXPERIMENTS, BOOK.iterdir()):
        experiment = EXPERIMENTS[folder.name]
        files = (
            experiment.file(v, experiment.setup(), BOOK) for v in experiment.variants
        )
        assert set(folder.glob("*.jsonl")) <= {file.path for file in files}
