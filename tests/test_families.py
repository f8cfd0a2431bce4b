"""Every family, as a tiny random model of its real class, against stock code."""

import inspect
import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import peft
import pytest
import torch
import transformers
from PIL import Image, ImageDraw
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from benchmarks.random_models import (
    BUILDERS,
    FULL,
    TINY,
    random_clip,
    random_encoder,
    random_model,
    save_random_model,
)
from hallutools.asking import DESCRIBE, METHODS, find_method
from hallutools.data.photos import photo
from hallutools.methods import denoise
from hallutools.methods.decoding import sample, whole_sentences
from hallutools.models import hub
from hallutools.models.embedders import Clip, SentenceEncoder
from hallutools.models.families import FAMILIES
from hallutools.models.interface import Query, Reply
from hallutools.models.loading import Models, load_models
from hallutools.models.vlm import VLM

WIDE = photo("coffee").resize((168, 84))
TALL = photo("astronaut").resize((60, 110))
SHORT, LONG = "Is there a dog?", "Please describe the image in detail. " * 4
CAPTION = "Yes, a cat is on the café table."
CLOSE = {"atol": 2e-3, "rtol": 1e-3}


def only(*names):
    return pytest.mark.parametrize("pair", names, indirect=True)


@dataclass
class Pair:
    """One folder, loaded by us and, with eager attention, by transformers alone."""

    name: str
    folder: Path
    vlm: VLM
    processor: object

    def stock(self):
        return transformers.AutoModelForImageTextToText.from_pretrained(
            self.folder, attn_implementation="eager"
        )

    def inputs(self, query, reply=()):
        text = query.prompt
        if self.name != "instructblip":
            content = [{"type": "image"}] * (query.image is not None)
            content += [{"type": "text", "text": text}] * bool(text)
            text = self.processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
        options = {"do_image_splitting": False} if self.name == "idefics3" else {}
        inputs = self.processor(
            images=query.image, text=text, return_tensors="pt", **options
        )
        reply = torch.tensor([reply], dtype=torch.long)
        more = {"input_ids": reply, "attention_mask": 1, "mm_token_type_ids": 0}
        for key in more.keys() & inputs.keys():
            inputs[key] = torch.cat([inputs[key], reply * 0 + more[key]], dim=1)
        return inputs

    def greedy(self, model, query, tokens=12):
        inputs = self.inputs(query)
        if self.name == "instructblip" and query.image is None:
            model = model.language_model
            inputs = {"input_ids": inputs["input_ids"]}
        output = model.generate(
            **inputs, max_new_tokens=tokens, do_sample=False, repetition_penalty=1.0
        )
        return tuple(output[0, inputs["input_ids"].shape[1] :].tolist())


@pytest.fixture(autouse=True, scope="module")
def on_the_cpu():
    """The tolerances below are float32's. At this size, threads only wait."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hub, "best_device", lambda: torch.device("cpu"))
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module", params=BUILDERS)
def pair(request, tmp_path_factory, on_the_cpu):
    name = request.param
    folder = save_random_model(name, tmp_path_factory.mktemp(name))
    vlm = load_models(model=folder).vlm
    # Otherwise every comparison here could hold with the image ignored.
    one, other = vlm.next_logits([Query(WIDE), Query(WIDE.rotate(180))])
    assert (one - other).abs().max() > 0.1

    processor = transformers.AutoProcessor.from_pretrained(folder)
    if name == "tinyllava":  # stock cannot use its processor: take LLaVA's complete one
        processor = BUILDERS["llava"](TINY)[1]
    return Pair(name, folder, vlm, processor)


def test_every_family_is_built():
    built = {FAMILIES[build(TINY)[0].model_type] for build in BUILDERS.values()}
    assert built == set(FAMILIES.values())


@pytest.mark.parametrize(
    ("family", "published"), [("llava", 7_063_427_072), ("qwen2_5_vl", 8_292_166_656)]
)
def test_full_shapes_have_the_checkpoints_parameter_counts(family, published):
    model, _ = random_model(family, FULL[family], "meta")
    assert sum(weight.numel() for weight in model.parameters()) == published


def test_a_mixed_batch_gives_stock_greedy_text(pair):
    queries = [
        Query(WIDE, SHORT),
        Query(TALL, LONG),
        Query(WIDE),
        Query(None, SHORT),
        Query(WIDE, LONG),
        Query(TALL.resize((16, 16)), SHORT),
        Query(TALL.resize((33, 200)), SHORT),
    ]
    model = pair.stock()
    expected = [pair.greedy(model, query) for query in queries]
    assert len(set(expected)) > 3
    for query in queries:
        stock_tokens = pair.inputs(query)["input_ids"][0].tolist()
        assert pair.vlm.prompt_tokens(query) == stock_tokens
    assert [reply.tokens for reply in pair.vlm.generate(queries, 12)] == expected
    assert pair.vlm.generate(queries[3:4], 12)[0].tokens == expected[3]


def test_logits_and_attention_rows_are_eagers(pair):
    queries, texts = [Query(WIDE, LONG), Query(TALL, SHORT)], ["No.", CAPTION]
    model = pair.stock()
    readings, firsts = pair.vlm.read(queries, texts), pair.vlm.next_logits(queries)
    for query, reading, first in zip(queries, readings, firsts, strict=True):
        inputs = pair.inputs(query, reading.tokens)
        with torch.no_grad():
            output = model(**inputs, output_attentions=True)
        output = output.get("language_model_outputs", output)
        steps = slice(-len(reading.tokens) - 1, -1)
        image = inputs["input_ids"][0] == model.config.image_token_id
        rows = torch.cat(output.attentions).mean(1)[:, steps][..., image]
        assert rows.std() > 1e-3
        assert_close(reading.attention, rows, atol=1e-4, rtol=1e-3)
        assert_close(reading.logits, output.logits[0, steps], **CLOSE)
        assert_close(first, output.logits[0, steps][0], **CLOSE)


def test_reply_tokens_are_those_of_the_whole_conversation(pair):
    """The first word has a space before it after "Assistant:", not on a new line."""
    prompt = pair.vlm.prompt_tokens(Query(None, SHORT))
    tokenizer = pair.processor.tokenizer
    asked = tokenizer.decode(prompt[-3:])
    joined = asked + ("" if asked.endswith("\n") else " ") + CAPTION
    tokens = pair.vlm.reply_tokens(CAPTION)
    whole = tokenizer.encode(joined, add_special_tokens=False)
    assert whole[-len(tokens) - 1 :] == [prompt[-1], *tokens]
    assert pair.vlm.decode(tokens) == CAPTION


def test_a_reply_ends_on_the_token_that_closes_a_turn(pair):
    closing = {"idefics3": "<end_of_utterance>", "internvl": "<|im_end|>"}
    usual = "<|im_end|>" if "qwen" in pair.name else "</s>"
    end = pair.processor.tokenizer.convert_tokens_to_ids(closing.get(pair.name, usual))
    assert pair.vlm.end_token == end
    (reply,) = pair.vlm.generate([Query(WIDE)], choose=lambda *_: torch.tensor([end]))
    assert reply.finished and reply.tokens == ()


def trained(vlm, where, seed=1, size=0.05):
    adapter = vlm.new_adapter(rank=2, alpha=4, seed=seed, where=where)
    generator = torch.Generator().manual_seed(seed)
    noise = torch.randn(adapter.weights.shape, generator=generator)
    return adapter.with_weights(adapter.weights + size * noise)


def with_peft(model, adapter):
    config = peft.LoraConfig(r=2, lora_alpha=4, target_modules=list(adapter.layers))
    peft.inject_adapter_in_model(config, model)
    for name, (a, b) in adapter.matrices().items():
        layer = model.get_submodule(name)
        layer.lora_A.default.weight.data = a.detach().clone()
        layer.lora_B.default.weight.data = b.detach().clone()
    return model


@pytest.mark.parametrize("where", ["language", "vision", "both"])
def test_lora_loss_and_gradients_are_pefts(pair, where):
    vlm, adapter = pair.vlm, trained(pair.vlm, where)
    in_vision = ["vision" in name or "visual" in name for name in adapter.layers]
    assert in_vision.count(False) == (0 if where == "vision" else 2 * TINY.layers)
    assert any(in_vision) == (where != "language")

    query, tokens = Query(WIDE), [*vlm.reply_tokens(CAPTION), vlm.end_token]
    before = vlm.next_logits([query])
    adapter.weights.requires_grad_()
    logits = vlm.logits(replace(query, adapter=adapter), tokens)
    loss = cross_entropy(logits, torch.tensor(tokens))
    loss.backward()

    model, inputs = with_peft(pair.stock(), adapter), pair.inputs(query, tokens)
    labels = inputs["input_ids"].clone()
    labels[:, : -len(tokens)] = -100  # the loss lands on the caption alone
    expected = model(**inputs, labels=labels).loss
    expected.backward()

    assert_close(loss, expected, **CLOSE)
    assert adapter.weights.grad.norm() > 0.01
    for name, ours in adapter.with_weights(adapter.weights.grad).matrices().items():
        layer = model.get_submodule(name)
        for mine, theirs in zip(ours, (layer.lora_A, layer.lora_B), strict=True):
            gradient = theirs.default.weight.grad  # None past LLaVA's feature layer
            assert_close(mine, mine * 0 if gradient is None else gradient, **CLOSE)
    assert all(weight.grad is None for weight in vlm.model.parameters())
    assert_close(vlm.next_logits([query]), before, atol=0, rtol=0)


@pytest.mark.parametrize("where", ["language", "both"])
def test_a_batch_of_adapters_decodes_as_peft_does_one_by_one(pair, where):
    adapters = [trained(pair.vlm, where, seed, size=0.3) for seed in (1, 2)]
    models = [with_peft(pair.stock(), adapter) for adapter in adapters] + [pair.stock()]
    expected = [pair.greedy(model, Query(TALL)) for model in models]
    queries = [Query(TALL, adapter=adapter) for adapter in [*adapters, None]]
    assert len(set(expected)) == 3
    assert [reply.tokens for reply in pair.vlm.generate(queries, 12)] == expected


def test_a_vision_checkpoint_reuses_its_training_steps_encoding(pair, monkeypatch):
    vlm, student = pair.vlm, trained(pair.vlm, "vision")
    features, calls = vlm.family.features, []
    monkeypatch.setattr(
        vlm.family, "features", lambda x: calls.append(x) or features(x)
    )
    vlm.forget()
    student.weights.requires_grad_()
    saved = student.copy()
    for _ in range(2):  # equal weights, and still each step needs its own gradient
        vlm.logits(Query(WIDE, adapter=student), [vlm.end_token]).max().backward()
    reused = vlm.next_logits([Query(WIDE, adapter=saved)])
    assert len(calls) == 2

    others = [replace(saved, alpha=saved.alpha * 3), student]
    student.weights.data *= 2  # as an optimizer does, in place
    for other in others:
        assert not vlm.next_logits([Query(WIDE, adapter=other)]).allclose(reused)
    vlm.forget()
    assert_close(vlm.next_logits([Query(WIDE, adapter=saved)]), reused, **CLOSE)
    assert len(calls) == 5


@only("qwen2_5_vl")
def test_the_checkpoints_generation_settings_are_ignored(pair):
    folder = shutil.copytree(pair.folder, pair.folder.with_name("penalised"))
    transformers.GenerationConfig.from_pretrained(
        folder, repetition_penalty=5.0
    ).save_pretrained(folder)
    vlm, query = load_models(model=folder).vlm, Query(WIDE, SHORT)
    assert vlm.model.generation_config.top_k == 1

    model = replace(pair, folder=folder).stock()
    expected = pair.greedy(model, query, 40)
    penalised = model.generate(**pair.inputs(query), max_new_tokens=40)[0, -40:]
    assert tuple(penalised.tolist()) != expected
    assert vlm.generate([query], 40)[0].tokens == expected
    samples = sample(vlm, query, 4, 1.0, 1.0, seed=0, max_new_tokens=8)
    assert len({reply.text for reply in samples}) == 4


def test_markers_in_a_prompt_or_a_caption_are_text(pair):
    vlm = pair.vlm
    special = {*vlm.tokenizer.added_tokens_decoder}
    text = "What is <image> " + " ".join(vlm.tokenizer.convert_ids_to_tokens(special))
    for image in (WIDE, None):
        plain, marked = (vlm.prompt_tokens(Query(image, p)) for p in ("What", text))
        assert len(marked) > len(plain)
        assert [t for t in marked if t in special] == [t for t in plain if t in special]
    (reading,) = vlm.read([Query(WIDE, text)], [text])
    assert special.isdisjoint(reading.tokens)
    assert vlm.decode(reading.tokens) == text


@pytest.mark.parametrize("family", [f for f in BUILDERS if f != "instructblip"])
@pytest.mark.parametrize("size", [(168, 112), (112, 224)])
def test_each_cell_of_the_grid_is_where_its_token_looks(family, size):
    """Paint over a cell: of all the image tokens, that cell's must change most."""
    model, processor = random_model(family)
    for name, layer in model.get_encoder("image").named_modules():
        if name.endswith(("out_proj", "attn.proj", "projection_layer")):
            layer.weight.data.zero_()  # so that patches do not mix
    vlm, blank = VLM(model, processor), Image.new("RGB", size, "navy")
    grid = vlm.grid(blank)
    rows, columns = grid.tokens.shape
    left, top, right, bottom = grid.box
    dx, dy = (right - left) / columns / 2, (bottom - top) / rows / 2

    def features(image):
        head = vlm.prompts.row(Query(image)).head
        return head.embeddings[head.image]

    def on_the_photo(row, column):
        x, y = grid.centre(row, column)
        return 0 < x < blank.width and 0 < y < blank.height

    cells = [(r, c) for r in range(rows) for c in range(columns) if on_the_photo(r, c)]
    top_right = min(cells, key=lambda cell: (cell[0], -cell[1]))
    for row, column in {top_right, cells[len(cells) // 2], cells[-2]}:
        x, y = grid.centre(row, column)
        painted = blank.copy()
        ImageDraw.Draw(painted).rectangle((x - dx, y - dy, x + dx, y + dy), "lime")
        change = grid.arrange((features(painted) - features(blank)).norm(dim=-1))
        assert divmod(int(change.argmax()), columns) == (row, column)


@pytest.mark.parametrize(
    ("pair", "shape", "box"),
    [
        ("idefics3", (2, 2), (0, 0, 168, 84)),
        ("llava", (4, 4), (42, 0, 126, 84)),
        ("llava_padded", (4, 4), (0, -42, 168, 126)),
        ("internvl", (4, 8), (0, 0, 168, 84)),  # 2 by 4 tiles, then a thumbnail
    ],
    indirect=["pair"],
)
def test_the_grid_covers_what_the_processor_shows(pair, shape, box):
    grid = pair.vlm.grid(WIDE)
    assert (grid.tokens.shape, grid.box) == (shape, box)


@pytest.mark.parametrize("family", ["qwen2_vl", "qwen2_5_vl"])
def test_qwens_patches_merge_two_by_two_and_large_photos_shrink(family):
    model, processor = random_model(family)
    published = {"min_pixels": 3136, "max_pixels": 12845056}
    processor.image_processor = type(processor.image_processor).from_dict(published)
    vlm = VLM(model, processor)
    image = WIDE.resize((46 * 14, 24 * 14))
    assert vlm.family.inputs(image, "")["image_grid_thw"].tolist() == [[1, 24, 46]]
    grid = vlm.grid(image)
    assert grid.tokens.shape == (12, 23)
    assert grid.arrange(torch.eye(12 * 23)[22])[0, 22] == 1
    assert grid.centre(0, 22) == pytest.approx((image.width - 14, 14))

    patches = vlm.family.inputs(WIDE.resize((2000, 1500)), "")["image_grid_thw"]
    assert 1200 < patches.prod() // 4 <= 1280


@only("instructblip")
def test_instructblips_tokens_read_the_prompt_and_have_no_place(pair):
    vlm = pair.vlm
    one, other = (vlm.prompts.row(Query(WIDE, prompt)).head for prompt in (SHORT, LONG))
    assert not torch.allclose(one.embeddings, other.embeddings, atol=0.01)
    assert vlm.grid(WIDE) is None
    assert vlm.read([Query(WIDE, SHORT)], ["No"])[0].grid is None
    with pytest.raises(ValueError, match="InstructBLIP's limit is 512"):
        vlm.next_logits([Query(WIDE, "dog " * 600)])


def test_bfloat16_stays_near_float32(pair):
    results = []
    for vlm in (pair.vlm, VLM(*hub.stock_vlm(str(pair.folder), dtype=torch.bfloat16))):
        adapter, tokens = trained(vlm, "both"), vlm.reply_tokens(CAPTION)
        adapter.weights.requires_grad_()
        query = Query(TALL, SHORT, adapter)
        logits = vlm.logits(query, tokens)
        cross_entropy(logits, torch.tensor(tokens)).backward()
        edited = Query(WIDE, edit_pixels=torch.neg, edit_attention=lambda _, s: s + 1)
        readings = vlm.read([query, edited], [CAPTION] * 2)
        results.append([logits, adapter.weights.grad])
        results[-1] += [part for r in readings for part in (r.logits, r.attention)]
        assert [len(r.tokens) for r in vlm.generate([query, edited], 3)] == [3, 3]
    assert vlm.model.dtype == torch.bfloat16
    for full, half in zip(*results, strict=True):
        assert half.dtype == torch.float32
        assert 0 < (full - half).norm() / full.norm() < 0.1


@pytest.fixture(scope="module")
def scorers():
    return Clip(*random_clip()), SentenceEncoder(*random_encoder())


def run(method, models, prompt, **changes):
    function = find_method(method)
    usual = inspect.signature(function).parameters.get("settings")
    options = {"settings": replace(usual.default, **changes)} if changes else {}
    return function(models, TALL, prompt, seed=0, **options)


# Settings under which a method does its work, and which yet end in the greedy answer.
NEUTRAL = {
    "clipttt": {"steps": 2, "candidates": 2, "learning_rate": 0},
    "reattention": {"iterations": 0},
    "vcd": {"alpha": 0, "top_k": 1},
    "pai": {"alpha": 0, "gamma": 1},
    "cgd": {"top_k": 1},
    "vap": {"probes": 1, "bound": 0},
    "nl-means": {"strength": 0},
    "best-of-16": {"n": 2, "top_p": 1e-6},
}
SMALL = {
    "clipttt": {"steps": 3, "refresh": 2, "candidates": 3, "where": "both"},
    "vap": {"probes": 1},
    "pai": {"first_layer": 0},
}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_on_every_family(pair, method, scorers, monkeypatch):
    unchanged = torch.nn.Conv2d(3, 3, 1, bias=False)
    torch.nn.init.dirac_(unchanged.weight)
    monkeypatch.setattr(denoise, "load_restormer", lambda *_: unchanged)
    models = Models(pair.vlm, *scorers, max_new_tokens=6)
    assert run(method, models, DESCRIBE, **SMALL.get(method, {})).text
    if method in NEUTRAL:
        stock = pair.greedy(pair.stock(), Query(TALL, DESCRIBE), 6)
        expected = whole_sentences(Reply(pair.vlm.decode(stock), (), (), False))
        assert run(method, models, DESCRIBE, **NEUTRAL[method]).text == expected


def test_reattention_crops_with_or_without_a_map(pair, scorers):
    models = Models(pair.vlm, *scorers, max_new_tokens=3)
    question = "Is there a dog in the image?"
    answer = run("reattention", models, question, threshold=0, under_explored=1.1)
    assert answer.has_map == (pair.name != "instructblip")
    crops = {check.box for check in answer.steps[1].checks}
    assert len(crops) == 2 and (0, 0, *TALL.size) not in crops


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "gpt2"}, "'gpt2'"),
        ({"model_type": "internvl_chat", "vision_config": {}}, "'internvl_chat'"),
        ({"model_type": "llava", "mm_vision_tower": "clip"}, "format"),
        (transformers.InstructBlipConfig(text_config={"model_type": "t5"}), "T5"),
    ],
)
def test_an_unsupported_model_is_told_the_supported_ones(tmp_path, config, cause):
    text = json.dumps(config) if isinstance(config, dict) else config.to_json_string()
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(ValueError, match=cause) as error:
        load_models(model=tmp_path).vlm.generate([Query(WIDE)])
    message = str(error.value)
    assert "\n" not in message
    for family in FAMILIES.values():
        assert f"{family.title} ({family.example})" in message


@only("llava")
def test_code_in_a_models_folder_is_never_run(pair, tmp_path):
    folder, mark = shutil.copytree(pair.folder, tmp_path / "model"), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(mark)!r}, 'w')\nclass Own: ...\n")
    names = ("AutoConfig", "AutoModelForImageTextToText", "AutoProcessor")
    for file in (folder / "config.json", folder / "processor_config.json"):
        settings = json.loads(file.read_text())
        settings["auto_map"] = dict.fromkeys(names, "own.Own")
        file.write_text(json.dumps(settings))
    vlm = load_models(model=folder).vlm
    assert type(vlm.model) is transformers.LlavaForConditionalGeneration
    assert not mark.exists()
