"""Every family and method on a CUDA device, as tiny random models. Needs a GPU."""

import pytest
import torch
from test_families import CAPTION, LONG, SHORT, SMALL, TALL, WIDE, run
from torch.nn.functional import cross_entropy

from benchmarks.random_models import (
    BUILDERS,
    random_clip,
    random_encoder,
    save_random_model,
)
from hallutools.asking import DESCRIBE, METHODS
from hallutools.experiments.grounding import grounding
from hallutools.methods import clipttt, denoise
from hallutools.models import hub
from hallutools.models.embedders import Clip, SentenceEncoder
from hallutools.models.interface import Query
from hallutools.models.loading import Models, load_models
from hallutools.models.vlm import VLM

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(scope="module", params=BUILDERS)
def folder(request, tmp_path_factory):
    return save_random_model(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def on_cuda(folder):
    vlm = load_models(model=folder).vlm
    assert vlm.device.type == "cuda" and vlm.model.dtype != torch.float32
    clip, encoder = random_clip(device="cuda"), random_encoder(device="cuda")
    return Models(vlm, Clip(*clip), SentenceEncoder(*encoder), max_new_tokens=6)


def measure(folder, device, dtype):
    """Logits, gradients and attention, with an adapter and with edits."""
    model, processor = hub.stock_vlm(str(folder), dtype=dtype)
    vlm = VLM(model.to(device), processor)
    adapter, tokens = vlm.new_adapter(2, 4, where="both"), vlm.reply_tokens(CAPTION)
    seeded = torch.Generator().manual_seed(0)
    noise = torch.randn(adapter.weights.shape, generator=seeded).to(device)
    adapter = adapter.with_weights((adapter.weights + noise / 20).requires_grad_())
    query = Query(TALL, SHORT, adapter)
    logits = vlm.logits(query, tokens)
    cross_entropy(logits, torch.tensor(tokens, device=device)).backward()
    edited = Query(WIDE, edit_pixels=torch.neg, edit_attention=lambda _, s: s + 1)
    found = [logits, adapter.weights.grad]
    found += [vlm.next_logits([Query(WIDE, LONG), Query(TALL), Query(None, SHORT)])]
    for reading in vlm.read([query, edited], [CAPTION] * 2):
        found += [reading.logits, reading.attention]
    return [values.detach().cpu() for values in found]


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float32, 0.01), (torch.float16, 0.03), (torch.bfloat16, 0.1)],
)
def test_cuda_stays_near_the_cpu(folder, dtype, tolerance):
    expected = measure(folder, "cpu", torch.float32)
    for ours, theirs in zip(measure(folder, "cuda", dtype), expected, strict=True):
        assert (ours - theirs).norm() / theirs.norm() < tolerance


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_and_repeats(on_cuda, method, monkeypatch):
    unchanged = torch.nn.Conv2d(3, 3, 1, bias=False, device="cuda")
    torch.nn.init.dirac_(unchanged.weight)
    monkeypatch.setattr(denoise, "load_restormer", lambda *_: unchanged)
    first, second = (
        run(method, on_cuda, DESCRIBE, **SMALL.get(method, {})).text for _ in range(2)
    )
    assert first and first == second


def test_reattention_takes_crops(on_cuda):
    answer = run("reattention", on_cuda, SHORT, threshold=0, under_explored=1.1)
    assert answer.steps[1].checks


def test_training_on_a_caption_raises_its_grounding(on_cuda):
    settings = clipttt.Settings(steps=5, learning_rate=0.003)
    taught = clipttt.adapt(on_cuda, TALL, settings, draw=lambda *_: [CAPTION])
    before, after = (
        grounding(on_cuda.vlm, TALL, adapter, [CAPTION], [LONG])
        for adapter in (None, taught.checkpoints[-1])
    )
    assert after > before
