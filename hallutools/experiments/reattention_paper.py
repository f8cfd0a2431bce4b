"""The experiments of the re-attention paper, and both papers' that need a judge."""

from dataclasses import replace

from hallutools.data.pope import SPLITS
from hallutools.experiments import boxes, captions, judge_tables, published, questions
from hallutools.experiments.attention_boxes import ATTENTION_ON_BOXES
from hallutools.experiments.cases import CASE_STUDIES
from hallutools.experiments.design import Experiment
from hallutools.experiments.questions import asked, on_yes_no, reattention
from hallutools.experiments.variants import method

REATTENTION = reattention()
ABLATIONS = (
    REATTENTION,
    # The share of `tune` answers that the uncertainty scale sends to the loop.
    reattention("random-refinement", random_share=0.65),
    reattention("no-crops", scales=(1.0,)),
    reattention("no-entropy", weights=(0, 0.25, 0.25, 0.20)),
    reattention("no-dispersion", weights=(0.30, 0, 0.25, 0.20)),
    reattention("no-consistency", weights=(0.30, 0.25, 0, 0.20)),
    reattention("no-hedging", weights=(0.30, 0.25, 0.25, 0)),
    reattention("random-crops", aim="random_spots"),
    reattention("attended-crops", aim="most_attended"),
)

POPE = Experiment(
    "pope",
    "Re-attention on yes/no questions",
    questions.YES_NO,
    questions.images,
    asked(*SPLITS),
    (questions.GREEDY, questions.CALIBRATED, on_yes_no(REATTENTION)),
    n=150,
    reattention=True,
    paper=published.POPE,
    paper_source=published.POPE_SOURCE,
)

STUDIES = (
    replace(
        POPE,
        name="pope-ablations",
        title="One part of re-attention taken away at a time",
        examples=asked("adversarial"),
        variants=tuple(map(on_yes_no, ABLATIONS)),
        paper=published.POPE_ABLATIONS,
        paper_source="Qwen2.5-VL-7B in arXiv 2512.07564, Table 2",
    ),
    Experiment(
        "reattention-boxes",
        "Re-attention on counting and left/right questions",
        boxes.BOX_QUESTIONS,
        boxes.images,
        boxes.examples,
        (method("greedy"), REATTENTION),
        n=60,
        paper_n=60,  # ours in either profile: the paper has no such questions
        reattention=True,
    ),
    Experiment(
        "reattention-captions",
        "Re-attention on descriptions of clean images",
        captions.CAPTIONS,
        captions.images,
        captions.described(severities=[0]),
        (method("greedy"), REATTENTION),
        n=60,
        reattention=True,
    ),
    ATTENTION_ON_BOXES,
    CASE_STUDIES,
    judge_tables.MMHAL,
    judge_tables.COMPARISON,
    judge_tables.FAITHSCORE,
    questions.TUNE,
)
