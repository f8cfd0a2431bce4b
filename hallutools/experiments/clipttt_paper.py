"""The experiments of the ClipTTT paper. Zoom blur 5 is its setting for ablations."""

from dataclasses import replace
from typing import Any

from hallutools.asking import DESCRIBE
from hallutools.experiments import captions, meta, own_photos, published, score_checks
from hallutools.experiments.attention_shift import ATTENTION, attention_shift
from hallutools.experiments.captions import (
    ADAPTED_CAPTIONS,
    CAPTIONS,
    NOCAPS,
    clipttt,
    described,
    matched_length,
    nocaps_described,
    nocaps_images,
    pseudo_label,
)
from hallutools.experiments.design import Experiment, Variant
from hallutools.experiments.variants import method
from hallutools.models.profiles import OTHER_MODELS

GREEDY, CLIPTTT = method("greedy"), clipttt()
VCD, VAP, BEST_OF_16 = method("vcd"), method("vap"), method("best-of-16")

MAIN = Experiment(
    "clipttt-main",
    "ClipTTT and its rivals at severity 5",
    CAPTIONS,
    captions.images,
    described(),
    (
        GREEDY,
        CLIPTTT,
        BEST_OF_16,
        matched_length(GREEDY, CLIPTTT),
        VCD,
        method("pai"),
        method("nl-means"),
    ),
    n=120,
    paper=published.CLIPTTT,
    paper_source=published.CLIPTTT_SOURCE,
)
RIVALS = replace(
    MAIN,
    name="clipttt-rivals",
    title="The slower rivals at severity 5",
    variants=(GREEDY, method("cgd"), VAP, replace(method("restormer"), optional=True)),
    n=45,
)


def _study(
    name: str, title: str, n: int, *variants: Variant, **changes: Any
) -> Experiment:
    """On zoom blur 5 unless changed, with the paper's figures for it if it has any."""
    source, figures = published.CLIPTTT_STUDIES.get(name, ("", {}))
    usual: dict[str, Any] = {
        "task": ADAPTED_CAPTIONS,
        "examples": described("zoom_blur"),
        "paper": figures,
        "paper_source": f"arXiv 2603.26486, {source}",
    }
    return replace(
        MAIN, name=name, title=title, n=n, variants=variants, **usual | changes
    )


STUDIES = (
    _study(
        "severity",
        "Greedy decoding as zoom blur grows",
        100,
        GREEDY,
        task=replace(CAPTIONS, split_by="severity"),
        examples=described("zoom_blur", range(6)),
    ),
    _study(
        "human-captions",
        "The CLIP score of people's captions under each corruption",
        100,
        score_checks.PEOPLE,
        task=score_checks.HUMAN_CAPTIONS,
        examples=score_checks.every_corruption,
    ),
    _study(
        "clipttt-checkpoints",
        "What to answer with, from one trajectory at severity 5",
        120,
        CLIPTTT,
        clipttt("final", checkpoint="final"),
        clipttt("best-loss", checkpoint="loss"),
        pseudo_label(),
        examples=described(),
    ),
    _study(
        "clipttt-ablations",
        "One setting of ClipTTT changed at a time",
        20,
        CLIPTTT,
        GREEDY,
        clipttt("fixed-teacher", refresh=0),
        clipttt("dynamic-teacher", decay=0),
        clipttt("greedy-teacher", temperature=0),
        clipttt("frozen-teacher", decay=1),
        clipttt("instruction", prompt="Describe the image."),
        clipttt("refresh-5", refresh=5),
        clipttt("refresh-40", refresh=40),
        clipttt("30-steps", steps=30),
        clipttt("tenfold-rate", learning_rate=5e-4),
    ),
    _study(
        "clipttt-costly",
        "The ablations that cost several times more",
        6,
        CLIPTTT,
        clipttt("refresh-1", refresh=1),
        clipttt("vision-lora", where="vision"),
        clipttt("both-loras", where="both"),
        GREEDY,
    ),
    _study(
        "clipttt-selection",
        "Choosing among detailed candidates by sentence, and whole, with no training",
        40,
        *(BEST_OF_16, score_checks.chosen_whole(BEST_OF_16), GREEDY),
        task=score_checks.CHOICES,
    ),
    _study(
        "clipttt-sentences",
        "Scoring detailed candidates by sentence, and whole",
        6,
        clipttt("per-sentence", prompt=DESCRIBE),
        clipttt("whole-caption", prompt=DESCRIBE, per_sentence=False),
        GREEDY,
    ),
    _study(
        "clipttt-severities",
        "Clean images, and milder corruptions",
        20,
        *(GREEDY, CLIPTTT, VCD, VAP),
        task=replace(ADAPTED_CAPTIONS, split_by="severity"),
        examples=described(severities=(0, 1, 3)),
    ),
    _study(
        "clipttt-attention",
        "What the adapter does to attention",
        20,
        *(CLIPTTT, attention_shift(CLIPTTT)),
        task=ATTENTION,
    ),
    _study(
        "clipttt-meta",
        "A start learnt by Reptile, against a fresh adapter",
        20,
        CLIPTTT,
        meta.meta_clipttt(),
        clipttt("12-steps", steps=12),
        meta.meta_clipttt("meta-12-steps", steps=12),
        meta.start_alone(),
        GREEDY,
    ),
    _study(
        "clipttt-photos",
        "The book's own photographs, with model-labelled objects",
        6,
        *(GREEDY, CLIPTTT),
        task=own_photos.OWN_PHOTOS,
        images=own_photos.images,
        examples=own_photos.examples,
        paper_n=6,
    ),
    *(
        _study(
            f"clipttt-nocaps-{domain}",
            f"NoCaps' {domain}-domain images",
            20,
            *(GREEDY, CLIPTTT, VCD, VAP),
            task=replace(NOCAPS, shown=ADAPTED_CAPTIONS.shown),
            images=nocaps_images(domain),
            examples=nocaps_described(domain),
        )
        for domain in ("near", "out")
    ),
    *(
        _study(
            f"clipttt-{name}", f"ClipTTT on {model}", 10, GREEDY, CLIPTTT, model=model
        )
        for name, model in OTHER_MODELS.items()
    ),
    *(
        _study(
            f"clipttt-{name}-corruptions",
            f"All 15 corruptions on {OTHER_MODELS[name]}",
            15,
            *(GREEDY, CLIPTTT, VCD, VAP),
            examples=described(),
            model=OTHER_MODELS[name],
        )
        for name in published.ALL_CORRUPTIONS
    ),
)
