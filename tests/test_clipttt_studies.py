"""Reptile, its saved training, the attention pathways, and the figures' measures."""

from dataclasses import replace
from math import ceil

import pytest
import torch
from torch.testing import assert_close

from benchmarks.random_models import TINY, random_model
from hallutools.data import coco, pope
from hallutools.data.photos import photo
from hallutools.experiments import captions, meta, own_photos, score_checks
from hallutools.experiments import clipttt_analyses as measures
from hallutools.experiments.design import Setup
from hallutools.experiments.registry import EXPERIMENTS
from hallutools.experiments.results import Results
from hallutools.methods import meta_clipttt
from hallutools.methods.clipttt import Settings
from hallutools.methods.corruptions import CORRUPTIONS
from hallutools.methods.meta_clipttt import MetaSettings, fresh_adapter, meta_train
from hallutools.metrics.chair import chair_counts, find_mentions
from hallutools.models.interface import Query
from hallutools.models.pathways import pathways
from hallutools.models.vlm import VLM

BRIEF = MetaSettings(Settings(steps=2, refresh=0, candidates=2), step_size=0.25)
SMALL = [photo(name).resize((64, 48)) for name in ("coffee", "chelsea", "rocket")]


def test_reptile_goes_part_of_the_way(tiny_llava):
    fresh = fresh_adapter(tiny_llava).weights
    [whole] = meta_train(tiny_llava, SMALL[:1], replace(BRIEF, step_size=1))
    [part] = meta_train(tiny_llava, SMALL[:1], BRIEF)
    assert (whole.weights - fresh).abs().max() > 1e-5
    assert_close(part.weights - fresh, (whole.weights - fresh) / 4, atol=1e-7, rtol=0)


def test_meta_training_resumes_where_it_stopped(tiny_llava, tmp_path, monkeypatch):
    loaded = []

    def load(image):
        loaded.append(image)
        if loaded == [0, 1, 2]:
            raise KeyboardInterrupt
        return SMALL[image]

    monkeypatch.setattr(Setup, "models", lambda _: tiny_llava)
    monkeypatch.setattr(meta_clipttt, "META", BRIEF)
    monkeypatch.setattr(captions, "load_coco", load)
    setup = Setup(seed=3, out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        meta.learnt_weights(setup, [0, 1, 2])
    *_, unbroken = meta_train(tiny_llava, SMALL, BRIEF, seed=3)
    for _ in range(2):
        assert torch.equal(meta.learnt_weights(setup, [0, 1, 2]), unbroken.weights)
    assert loaded == [0, 1, 2, 2]

    [saved] = tmp_path.rglob("start.*")
    saved.write_bytes(saved.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        meta.learnt_weights(setup, [0, 1, 2])


def test_meta_training_sees_no_image_that_is_reported_on(data_folder, monkeypatch):
    test, official = coco.split_ids("test"), pope.official_image_ids()
    assert not {*meta.training_images("laptop")} & {*test}
    with pytest.raises(ValueError, match="needs 4,500 images"):
        meta.training_images("paper")
    monkeypatch.setattr(coco, "image_ids", lambda: [*test, *official, *range(9000)])
    chosen = {*meta.training_images("paper")}
    assert len(chosen) == 4500 and not chosen & {*test, *official}


@pytest.mark.parametrize("family", ["llava", "qwen2_vl"])
def test_pathways_are_sums_of_stock_attention(family):
    stock, processor = random_model(family, TINY)
    stock.set_attn_implementation("eager")
    vlm = VLM(*random_model(family, TINY))
    query, response = Query(SMALL[0], "Is there a dog?"), "Yes, a cat is on the table."
    prompt = vlm.family.inputs(query.image, query.prompt)
    reply = torch.tensor([vlm.reply_tokens(response)])
    more = {"input_ids": reply, "attention_mask": 1, "mm_token_type_ids": 0}
    inputs = dict(prompt) | {
        key: torch.cat([prompt[key], reply * 0 + more[key]], dim=1)
        for key in more.keys() & prompt.keys()
    }
    with torch.no_grad():
        weights = torch.cat(stock(**inputs, output_attentions=True).attentions)
    image = inputs["input_ids"][0] == stock.config.image_token_id
    place = torch.arange(len(image))
    said = place >= prompt["input_ids"].shape[1]
    parts = {
        "image": image,
        "instruction": (place > place[image].max()) & ~said,
        "response": said,
    }
    # A fresh adapter changes nothing, but takes the path with no cached image.
    for adapter in (None, vlm.new_adapter()):
        found = pathways(vlm, replace(query, adapter=adapter), response)
        assert len(found) == 3
        for name, shares in found.items():
            source, target = (parts[part] for part in name.split("_to_"))
            expected = weights[:, :, source][..., target].sum(-1).mean(-1)
            assert expected.std() > 1e-3
            assert_close(shares, expected, atol=1e-4, rtol=1e-3)


def test_only_chairs_classes_can_be_false_on_our_photographs(data_folder):
    vocabulary = own_photos.vocabulary_for(("cat", "tripod"))
    text = "An orange kitten on a seat, with two tripods and a dog, under the sky."
    assert [m.name for m in find_mentions(text, vocabulary)] == ["cat", "tripod", "dog"]


def test_human_captions_meet_every_corruption(data_folder):
    image = coco.split_ids("tune")[0]
    laptop, paper = (
        score_checks.every_corruption(p, image) for p in ("laptop", "paper")
    )
    assert {e.tags["damage"] for e in laptop} == {"clean"} | {
        f"{name}-5" for name in CORRUPTIONS
    }
    assert len({e.id for e in paper}) == 1 + 15 * 5


def record(image, corruption="fog", severity=5, trace=None, **verdict):
    example = {"image": image, "corruption": corruption, "severity": severity}
    id = f"{image}/{corruption}"
    return {"id": id, "example": example, "verdict": verdict, "trace": trace}


def results(experiment, **records):
    named = {name.replace("_", "-"): rows for name, rows in records.items()}
    return Results(EXPERIMENTS[experiment], Setup(), named)


def test_gain_by_start_by_hand():
    greedy, clipttt = (
        [record(i, clip_score=score) for i, score in enumerate(scores)]
        for scores in ([1, 2, 7, 8], [4, 3, 7, 6])
    )
    gap, n = measures.gain_by_start(results("severity", greedy=greedy, clipttt=clipttt))
    assert (gap.value, n) == (2 - -1, 4)


def test_the_smallest_gain_waits_for_enough_of_every_corruption():
    keys = [(image, name) for image in range(8) for name in CORRUPTIONS]
    greedy = [record(*key, clip_score=5) for key in keys]
    clipttt = [record(*key, clip_score=4 if "snow" in key else 9) for key in keys]
    gain, n = measures.smallest_gain(
        results("severity", greedy=greedy, clipttt=clipttt)
    )
    assert (gain.value, n) == (-1, 8)
    short = results("severity", greedy=greedy, clipttt=clipttt[1:])
    assert measures.smallest_gain(short) == (None, 0)


def test_head_start_and_margin_by_hand():
    fresh = [record(1, trace={"scores": [1] * 12 + [50]})]
    learnt = [record(1, trace={"scores": [1] * 6 + [5] * 6 + [0]})]
    both = results("clipttt-meta", clipttt=fresh, meta_clipttt=learnt)
    assert measures.head_start(both)[0].value == 2
    people = [record(1, None, 0, margin=10), record(1, "snow", 1, margin=99)]
    people += [record(1, margin=8), record(1, "snow", margin=4), record(2, margin=99)]
    kept, n = measures.margin_kept(results("human-captions", people=people))
    assert (kept.value, n) == (6 - 5, 1)


def captioned(false, n=200):
    counts = chair_counts("", [], {("cat",): "cat"})
    return [
        record(i, counts=counts | {"hallucinated": int(i in false)}) for i in range(n)
    ]


def test_the_images_needed_follow_the_closed_form():
    # Half of the pairs disagree, evenly, so one image's change has variance 5,000.
    spare = results("clipttt-main", greedy=captioned(range(50)), clipttt=[])
    spare.records["clipttt"] += captioned(range(50, 100))
    sentences = results("clipttt-sentences", per_sentence=[], whole_caption=[])
    [found] = measures.needed(sentences, spare)
    assert found.borrowed and found.effect == pytest.approx(49.4 - 45.6)
    assert found.images == pytest.approx(ceil(2.8**2 * 5000 / 3.8**2), rel=0.15)


@pytest.mark.parametrize("n, borrowed", [(20, True), (200, False)])
def test_a_quiet_sample_does_not_make_a_change_look_easy_to_detect(n, borrowed):
    spare = results("clipttt-main", greedy=captioned([]), clipttt=captioned([0]))
    quiet = {"per_sentence": captioned([], n), "whole_caption": captioned([0], n)}
    [found] = measures.needed(results("clipttt-sentences", **quiet), spare)
    # At best the paper's 3.8% of captions all change one way: a Bernoulli variable.
    assert found.images == ceil(2.8**2 * (1 - 0.038) / 0.038)
    assert found.borrowed == borrowed


@pytest.mark.parametrize(
    "measure, experiment",
    [
        (measures.gain_by_start, "clipttt-main"),
        (measures.smallest_gain, "clipttt-main"),
        (measures.head_start, "clipttt-meta"),
        (measures.attention_on_image, "clipttt-attention"),
        (measures.margin_kept, "human-captions"),
    ],
)
def test_no_records_give_no_measure(measure, experiment):
    nothing = {variant.name: [] for variant in EXPERIMENTS[experiment].variants}
    assert measure(results(experiment, **nothing)) == (None, 0)
