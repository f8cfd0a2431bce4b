import json
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.plain_reattention import plain_reattention
from benchmarks.random_models import random_encoder, random_model
from hallutools.data.photos import photo
from hallutools.display.attention import trace_html
from hallutools.methods import reattention as loop
from hallutools.methods.claims import find_claims
from hallutools.methods.decoding import greedy
from hallutools.methods.reattention import Settings, reattention, reattention_batch
from hallutools.methods.regions import (
    SPOTS,
    View,
    least_attended,
    most_attended,
    random_spots,
    spot_means,
    window,
)
from hallutools.methods.revision import Edit, decide, decide_yes_no, revise
from hallutools.methods.verification import Check, agreement, belief, close_up
from hallutools.metrics.pope import is_unclear, says_yes
from hallutools.models import hub
from hallutools.models.embedders import SentenceEncoder
from hallutools.models.interface import Grid, Reading
from hallutools.models.loading import Models
from hallutools.models.profiles import SENTENCE_ENCODER, SMOLVLM
from hallutools.models.vlm import VLM

FORK = "Is there a fork in the image?"
PROMPTS = [FORK, "How many cups are there?", "What color is the cup?", "Describe it."]
# Random weights attend almost evenly, so the paper's settings would never crop.
ALWAYS = Settings(threshold=0, epsilon=0, under_explored=1)
EAGER = {"text_config": "eager"}


def tiny_models(family):
    vlm = VLM(*random_model(family), max_new_tokens=6)
    return Models(vlm=vlm, encoder=SentenceEncoder(*random_encoder()))


@pytest.fixture(scope="module")
def tiny():
    return tiny_models("llava")


@pytest.fixture(scope="module")
def coffee():
    return photo("coffee")


def assert_same(answer, plain):
    assert [step.text for step in answer.steps] == plain.texts
    assert [[c.box for c in step.checks] for step in answer.steps[1:]] == plain.boxes[
        1:
    ]
    for t, step in enumerate(answer.steps):
        assert step.signals == pytest.approx(plain.signals[t], abs=1e-3)
        assert step.uncertainty == pytest.approx(plain.uncertainties[t], abs=1e-3)
        assert step.p_yes == pytest.approx(plain.p_yes[t], abs=1e-3)


def test_smolvlm_agrees_with_stock_transformers(models, coffee):
    answer = reattention(models, coffee, FORK, Settings(iterations=2))
    stock = hub.stock_vlm(SMOLVLM, attn_implementation=EAGER)
    encoder = hub.stock_encoder(SENTENCE_ENCODER)
    plain = plain_reattention(
        *stock, encoder, coffee, FORK, Settings(iterations=2), answer.samples
    )
    assert len(plain.texts) == 3 and plain.text != plain.texts[0]  # the loop did work
    assert_same(answer, plain)


@pytest.mark.parametrize("family", ["llava", "qwen2_5_vl"])
def test_other_families_agree_with_stock_transformers(family, coffee):
    models = tiny_models(family)
    answer = reattention(models, coffee, FORK, ALWAYS)
    model, processor = random_model(family)
    model.set_attn_implementation(EAGER)
    grid = models.vlm.grid(coffee) if family == "llava" else None
    arguments = model, processor, random_encoder(), coffee, FORK, ALWAYS
    assert_same(answer, plain_reattention(*arguments, answer.samples, grid, 6))
    assert len(answer.steps) == 4
    assert len(set(plain_reattention(*arguments, max_new_tokens=6).samples)) == 3


def test_an_answer_does_not_depend_on_its_batch(tiny, coffee):
    together = reattention_batch(tiny, coffee, PROMPTS, ALWAYS, [5, 6, 7, 8])
    for seed, (prompt, one) in enumerate(zip(PROMPTS, together, strict=True), 5):
        alone = reattention(tiny, coffee, prompt, ALWAYS, seed)
        assert (alone.text, alone.samples) == (one.text, one.samples)
        assert alone.steps[0].text == greedy(tiny, coffee, prompt).text
        for a, b in zip(alone.steps, one.steps, strict=True):
            assert [c.box for c in a.checks] == [c.box for c in b.checks]
            assert a.uncertainty == pytest.approx(b.uncertainty, abs=1e-3)


@pytest.mark.parametrize("size", [(16, 16), (33, 200), (1, 1)])
def test_odd_sizes_work_and_no_question_is_asked_twice(tiny, coffee, size):
    for answer in reattention_batch(tiny, coffee.resize(size), PROMPTS, ALWAYS):
        asked = [(c.box, c.question) for step in answer.steps for c in step.checks]
        assert len(set(asked)) == len(asked) == answer.calls - 4
        assert json.loads(json.dumps(answer.record(), allow_nan=False))["text"]


def test_an_empty_answer_is_left_alone(tiny, coffee, monkeypatch):
    monkeypatch.setattr(loop, "draft_and_sample", lambda *_: [["", "", "a", ""]])
    answer = reattention(tiny, coffee, FORK, ALWAYS)
    assert (answer.text, answer.stopped) == ("", "nothing to ask")


def test_a_model_without_a_map_still_crops_and_says_so(coffee):
    answer = reattention(tiny_models("instructblip"), coffee, FORK, ALWAYS)
    assert answer.steps[1].checks[1].box == (150, 100, 450, 300)
    assert "without an attention map" in trace_html(answer).markup


def test_stopping_rules(tiny, coffee):
    def ending(**changes):
        answer = reattention(tiny, coffee, FORK, replace(ALWAYS, **changes))
        return answer.stopped, len(answer.steps) - 1

    assert ending(threshold=1) == ("certain", 0)
    assert ending(epsilon=1) == ("stable", 1)  # the first score has no u_0 to equal
    assert ending(iterations=2) == ("limit", 2)
    assert ending(under_explored=0) == ("nothing to ask", 0)
    assert ending(scales=(1.0,)) == ("nothing to ask", 1)
    assert ending(random_share=0) == ("not drawn", 0)
    assert ending(random_share=1, threshold=1) == ("limit", 3)


@pytest.mark.parametrize("aim", [random_spots, most_attended])
def test_the_controls_choose_the_crops(tiny, coffee, aim):
    chosen = []
    answer = reattention(
        tiny, coffee, FORK, ALWAYS, aim=lambda v: chosen.append(aim(v)) or chosen[-1]
    )
    assert sorted(chosen[0]) == sorted(SPOTS)
    assert answer.steps[1].checks[1].box == window(coffee, chosen[0][0], 2)


def test_a_description_is_edited_by_what_the_crops_say(tiny, coffee, monkeypatch):
    draft = "It has a red cup. A <script> fork is there. It is big. A cat sleeps."
    replies = {"color": ("Orange.", 0.02), "cup": ("Yes", 0.9), "fork": ("No", 0.1)}

    def scripted(vlm, image, looks):
        return [
            Check(c.question, box, q, *replies.get(word, ("Yes", 0.55)))
            for c, box, q in looks
            for word in [next((word for word in replies if word in q), "")]
        ]

    monkeypatch.setattr(loop, "draft_and_sample", lambda *_: [[draft] * 4])
    monkeypatch.setattr(loop, "verify", scripted)
    answer = reattention(tiny, coffee, "Describe.", ALWAYS)
    assert answer.text == "It has an orange cup. What appears to be a cat sleeps."
    page = trace_html(answer).markup
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count("(support ") == sum(len(step.checks) for step in answer.steps)


@pytest.mark.parametrize(
    "changes",
    [{"scales": ()}, {"scales": (0.5,)}, {"weights": (0, 0, 0, 0)}, {"iterations": -1}],
)
def test_bad_settings_are_named(changes):
    with pytest.raises(ValueError, match=f"^{next(iter(changes))} must be"):
        Settings(**changes)


@pytest.mark.parametrize(
    ("shape", "box", "token"),
    [
        ((12, 23), (0, 0, 640, 340), 22),  # Qwen's merged grid
        ((24, 24), (150, 0, 490, 340), 23),  # a centre crop
        ((24, 24), (0, -150, 640, 490), 6 * 24 + 23),  # padding
    ],
)
def test_the_top_right_token_is_in_the_top_right_crop(shape, box, token):
    image, cells = Image.new("RGB", (640, 340)), shape[0] * shape[1]
    grid = Grid(torch.arange(cells).view(shape), box)
    one_hot = torch.eye(cells)[token]

    def view(attention):
        reading = Reading("a", (1,), ((0, 1),), None, attention[None, None], grid)
        return View(None, image, reading, (0, 1))

    means = spot_means(view(one_hot), one_hot)
    assert window(image, max(means, key=means.get), 2) == (320, 0, 640, 170)
    assert least_attended(view(one_hot))[-1] == (0.75, 0.25)
    if shape == (12, 23):
        assert least_attended(view(torch.ones(cells))) == []


@given(st.integers(1, 99), st.integers(1, 99), st.sampled_from(SPOTS), st.floats(1, 9))
def test_a_window_is_inside_and_has_a_share_of_each_side(width, height, spot, m):
    left, top, right, bottom = window(Image.new("1", (width, height)), spot, m)
    assert 0 <= left < right <= width and 0 <= top < bottom <= height
    assert abs(right - left - width / m) < 1 and abs(bottom - top - height / m) < 1


def test_belief_is_bayes_rule():
    assert belief([[0.85], [0.2, 0.2]]) == pytest.approx(0.17 / (0.17 + 0.15 * 0.8))
    assert belief([[0.7], [], [0.5]]) == pytest.approx(0.7)
    assert belief([[1.0], [0.0]]) == pytest.approx(0.5)
    assert close_up(FORK) == "Is there a fork visible in this region?"


DRAFTS = ["Yes.", "No", "There is no fork.", "Yes, but not here.", "No!", "A cup. No."]


@given(st.sampled_from(DRAFTS), st.floats(0, 1))
def test_popes_parser_reads_the_posterior(draft, p):
    [claim] = find_claims(FORK, draft)
    text = revise(draft, [claim], {FORK: decide_yes_no(claim, p, draft, 0.8)})
    assert says_yes(text) == (p > 0.5)
    assert text == draft or not is_unclear(text)
    assert ("probably" in text) == (1 - 0.8 < p < 0.8)


LEFT = "Is the cup to the left or to the right of the spoon?"


@pytest.mark.parametrize(
    ("prompt", "draft", "reply", "revised"),
    [
        (PROMPTS[1], "There are two cups.", "2.", "There are two cups."),
        (PROMPTS[1], "There are two cups.", "3.", "Three."),
        (PROMPTS[1], "There are two cups.", "1.", "Possibly there are two cups."),
        (PROMPTS[1], "There are no cups.", "0.", "There are no cups."),
        (PROMPTS[1], "There aren't any, just two dogs.", "2.", "Two."),
        (PROMPTS[1], "There are no cups.", "Tennis.", "Possibly there are no cups."),
        (PROMPTS[2], "The cup is blue.", "Dark blue.", "Dark blue."),
        (PROMPTS[2], "The cup is blue.", "Red.", "Red."),
        (LEFT, "It is on the left side.", "Left.", "It is on the left side."),
        (LEFT, "The cup is to the left of the spoon.", "Right.", "Right."),
        ("", "It has two cups.", "3", "It has three cups."),
        ("", "It has an orange cup.", "Dark orange.", "It has a dark orange cup."),
        ("", "It has an orange cup.", "A spoon.", "It has a possibly orange cup."),
    ],
)
def test_a_confident_crop_edits_an_answer(prompt, draft, reply, revised):
    claims = find_claims(prompt, draft)
    claim, support = claims[-1], 0.5 + 0.45 * agreement(claims[-1], reply, cropped=True)
    check = Check(claim.question, (0, 0, 1, 1), claim.question, reply, support)
    edit = decide(claim, belief([[0.6], [support]]), [check], 0.8)
    assert revise(draft, claims, {claim.question: edit}) == revised


def test_a_vague_count_claims_only_that_the_things_are_there():
    [claim] = find_claims(PROMPTS[1], "There are several cups.")
    assert (claim.kind, claim.question) == (
        "object",
        "Are there any cups in the image?",
    )


@pytest.mark.parametrize(
    ("draft", "rule", "revised"),
    [
        (
            "A cup.\n\n### Food\n- A fork.\n\n### End\n- A cat.",
            "remove",
            "A cup.\n\n### End\n- A cat.",
        ),
        ("A fork.", "remove", "I could not confirm what the image shows."),
        (
            "It has a fork. The fork is big.",
            "hedge",
            "It has what appears to be a fork. The fork is big.",
        ),
        ("It has two forks.", "hedge", "It has two forks (possibly)."),
    ],
)
def test_edits_leave_whole_sentences(draft, rule, revised):
    claims = find_claims("", draft)
    about = next(claim.question for claim in claims if "fork" in claim.question)
    assert revise(draft, claims, {about: Edit(about, 0.5, rule)}) == revised
