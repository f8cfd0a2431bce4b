"""Write book/report.md from the book's records, or check that it is up to date."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from hallutools.experiments import analyses
from hallutools.experiments import clipttt_analyses as measures
from hallutools.experiments.analyses import Measured
from hallutools.experiments.published import ALL_CORRUPTIONS
from hallutools.experiments.results import Results
from hallutools.experiments.runner import recorded
from hallutools.experiments.tables import interval_text
from hallutools.metrics.intervals import Interval

PAGE = Path(__file__).resolve().parents[1] / "book" / "report.md"
FEWEST_IMAGES = 15
HEADINGS = {
    "chair_s": "CHAIRs",
    "chair_i": "CHAIRi",
    "f1": "F1",
    "clip_score": "CLIP score",
    "recall": "recall",
    "words": "words",
    "accuracy": "accuracy",
    "yes_ratio": "yes ratio",
    "auroc": "AUROC",
    "fact_score": "Fact score",
    "hallucination_rate": "Hallucination rate",
}
TABLES = "12_does_it_work.ipynb#"
CLIPTTT = "13_inside_clipttt.ipynb#"
REATTENTION = "14_inside_reattention.ipynb#"
NO_JUDGE = "needs a strong [judge](judges.md)"
NO_WEIGHTS = "we ran only SmolVLM's weights"

OPENING = f"""\
<!-- Written by scripts/report.py from notebooks/results. -->
# Reproduction report

**A model of 256 million parameters tests the papers' ideas, not their 7B numbers.** Our
figures come from SmolVLM-256M on our own `test` images; one row uses SmolVLM-500M. Not
every row has been run. Each verdict links to the cell that computes its figures.

Each row is one claim. "Theirs" is the change that the paper reports; "ours" is the same
change here, with its paired 95% interval over n images. Beside it are the changes in
recall and length, or in yes ratio and AUROC, which show whether a method only said less
or said no more often. The verdict follows one rule:

| Verdict | When |
|---|---|
| Supported | The interval lies wholly on the paper's side of zero |
| Contradicted | It lies wholly on the other side |
| Inconclusive | It holds zero, or n is under {FEWEST_IMAGES} |
| Not run | There are no records, or nothing to measure; the row says why |

A verdict is only about the sign of a figure, good or bad: the ClipTTT paper's F1 falls
too. An interval of no width means that no caption changed its verdict, which on a few
images shows nothing. The papers' chosen examples have no interval, so they count as
inconclusive, and link to ours. Each row has [the command](reviewing.md) that reruns it;
add `--profile paper` for the paper's models and sizes.
"""

Measure = Callable[[Results], Measured]
book = cache(recorded)


@dataclass(frozen=True)
class Row:
    item: str
    claim: str
    theirs: str
    sign: int  # of the change that the paper reports
    experiment: str
    measure: Measure | None  # None for chosen examples
    cell: str  # a chapter and its section
    missing: str = "not recorded"
    beside: Callable[[Results], str] = lambda _: ""  # what keeps the figure honest

    def cells(self) -> list[str]:
        results, figure, why = book(self.experiment), "", ""
        ours, n = self.measure(results) if self.measure else (None, 0)
        if ours:
            figure = f"{interval_text(ours, '+')}<br>n = {n}{self.beside(results)}"
            said = verdict(ours, n, self.sign)
        elif self.measure:
            said, why = "Not run", f": {self.missing}"
        else:
            said, figure = "Inconclusive", f"n = {results.by(None).rows[0].n}"
        return [
            f"**{self.item}.** {self.claim}<br>`hallutools run {self.experiment}`",
            self.theirs,
            figure.replace(" ", "&nbsp;"),
            f"[{said}](../notebooks/{self.cell}){why}",
        ]


def verdict(ours: Interval, n: int, sign: int) -> str:
    if n < FEWEST_IMAGES or ours.holds_zero:
        return "Inconclusive"
    return "Supported" if ours.value * sign > 0 else "Contradicted"


def pair(
    item: str,
    experiment: str,
    cell: str,
    variant: str = "clipttt",
    baseline: str = "greedy",
    score: str = "chair_s",
    group: str = "",
    theirs: float | None = None,
    missing: str = Row.missing,
) -> Row:
    """The claim that a variant differs from a baseline as the paper's figures do."""
    if theirs is None:
        paper = book(experiment).experiment.paper
        after, before = (paper[(group, v) if group else v] for v in (variant, baseline))
        theirs = after[score] - before[score]

    def measure(results: Results, score: str = score) -> Measured:
        if not results.records.get(variant):
            return None, 0
        for row in results.only(baseline, variant).rows:
            paired = (row.variant, row.group) == (variant, group) and row.paired_n
            if paired and score in row.figures:
                return row.figures[score].change, row.paired_n
        return None, 0

    polls = "auroc" in book(experiment).experiment.task.shown

    def beside(results: Results) -> str:
        others = ("yes_ratio", "auroc") if polls else ("recall", "words")
        changes = {HEADINGS[other]: measure(results, other)[0] for other in others}
        return "".join(f"<br>{k} {v.value:+z.1f}" for k, v in changes.items() if v)

    where = f", {book(experiment).split_by} {group}" if group else ""
    claim = f"{HEADINGS[score]}: {variant} minus {baseline}{where}"
    sign = 1 if theirs > 0 else -1
    return Row(
        item, claim, f"{theirs:+.1f}", sign, experiment, measure, cell, missing, beside
    )


def rises(
    item: str,
    claim: str,
    experiment: str,
    measure: Measure,
    cell: str,
    theirs: str = "positive",
) -> Row:
    """The claim that a measure is above zero."""
    return Row(item, claim, theirs, 1, experiment, measure, cell)


def examples(item: str, experiment: str, cell: str) -> Row:
    return Row(item, "Examples side by side", "chosen", 0, experiment, None, cell)


def unmeasured(item: str, what: str, experiment: str, cell: str, why: str) -> Row:
    return Row(item, what, "", 0, experiment, lambda _: (None, 0), cell, why)


def diagram(item: str, experiment: str, chapter: str) -> Row:
    why = "nothing to measure; the chapter builds it"
    return unmeasured(item, "The method, drawn", experiment, chapter, why)


def nocaps(item: str, domain: str, score: str = "chair_s") -> Row:
    name, why = f"clipttt-nocaps-{domain}", "we did not have the images"
    return pair(item, name, CLIPTTT + "nocaps", score=score, missing=why)


def ablation(item: str, variant: str, score: str = "chair_s") -> Row:
    cell = CLIPTTT + "teachers-and-schedules"
    return pair(item, "clipttt-ablations", cell, variant, "clipttt", score)


def costly(item: str, variant: str) -> Row:
    cell = CLIPTTT + "where-the-adapter-goes"
    return pair(item, "clipttt-costly", cell, variant, "clipttt")


def checkpoint(item: str, variant: str) -> Row:
    cell = TABLES + "the-checkpoint"
    return pair(item, "clipttt-checkpoints", cell, variant, "clipttt")


def other_model(item: str, name: str) -> Row:
    cell = CLIPTTT + "other-models"
    return pair(item, f"clipttt-{name}", cell, missing=NO_WEIGHTS)


headline = partial(pair, experiment="clipttt-main", cell=TABLES + "clipttt")
milder = partial(pair, experiment="clipttt-severities", cell=CLIPTTT + "severity")
judged = partial(pair, cell=REATTENTION + "clipttts-judges", missing=NO_JUDGE)


def clipttt_rows() -> list[Row]:
    models = ("tinyllava", "llava-13b", "instructblip", "internvl", "qwen2", "qwen2.5")
    larger = pair(
        "Table 3, at our scale", "clipttt-500m", CLIPTTT + "other-models", theirs=-1
    )
    slower = partial(pair, "Table 1", "clipttt-rivals", CLIPTTT + "slower-rivals")
    return [
        headline("Table 1, Figure 1"),
        *(headline("Table 1", variant=v) for v in ("vcd", "pai", "nl-means")),
        slower("cgd"),
        slower("vap"),
        slower("restormer", missing="we did not have its weights"),
        headline("Table 2", score="chair_i"),
        rises(
            "Figure 2, left",
            "CHAIRs: zoom blur 5 minus clean",
            "severity",
            analyses.corruption_effect,
            CLIPTTT + "severity",
        ),
        rises(
            "Figure 2, right",
            "CLIP score: faithful minus hallucinated greedy captions",
            "clipttt-main",
            analyses.score_gap,
            CLIPTTT + "score-and-hallucination",
        ),
        diagram("Figure 3", "clipttt-main", "06_clipttt.ipynb#the-loop"),
        *(other_model("Table 3", name) for name in models),
        replace(larger, theirs="negative"),
        *(nocaps("Table 4", domain) for domain in ("near", "out")),
        *(checkpoint("Table 5, left", v) for v in ("final", "best-loss")),
        *(ablation("Table 5, right", v) for v in ("fixed-teacher", "dynamic-teacher")),
        *(costly("Table 6, left", v) for v in ("vision-lora", "both-loras")),
        checkpoint("Table 6, right", "pseudo-label"),
        headline(
            "Table 7, left; Figure 4, left; supplement Figure 2, right",
            cell=CLIPTTT + "mean-score",
            score="clip_score",
            theirs=23.6 - 22.5,
        ),
        judged("Table 7, right", "clipttt-judge", score="accuracy"),
        rises(
            "Figure 4, right",
            "Gain in CLIP score: the poorer half of the captions minus the better. "
            "Any rewrite has this sign",
            "clipttt-main",
            measures.gain_by_start,
            CLIPTTT + "who-gains",
        ),
        *(milder("Figure 5, left; supplement Table 4", group=g) for g in "13"),
        ablation("Figure 5, right", "30-steps", "chair_i"),
        examples(
            "Figure 6; supplement Figure 5; supplement Figure 6",
            "clipttt-photos",
            CLIPTTT + "six-photographs",
        ),
    ]


def supplement_rows() -> list[Row]:
    sentences = CLIPTTT + "sentences-or-whole-captions"
    every = rises(
        "Figure 1, left",
        "Gain in CLIP score under the corruption where it is least",
        "clipttt-main",
        measures.smallest_gain,
        CLIPTTT + "who-gains",
    )
    return [
        *(other_model("Table 1", f"{name}-corruptions") for name in ALL_CORRUPTIONS),
        judged("Table 2", "clipttt-faithscore", score="fact_score"),
        headline("Table 3, left", score="f1"),
        nocaps("Table 3, right", "out", "f1"),
        # Our copy of the paper has lost digits from this row, so we give only its sign.
        replace(milder("Table 5, left", group="0", theirs=-1), theirs="negative"),
        ablation("Table 5, right", "greedy-teacher"),
        ablation("Table 6, left", "instruction"),
        pair(
            "Table 6, right",
            "clipttt-sentences",
            sentences,
            "whole-caption",
            "per-sentence",
        ),
        unmeasured(
            "Table 7",
            "The judge's prompt",
            "clipttt-judge",
            REATTENTION + "clipttts-judges",
            "nothing to measure; you can [give it to a judge]"
            "(judges.md#the-official-prompts)",
        ),
        replace(every, missing="too few images for each corruption"),
        rises(
            "Figure 1, right",
            "CLIP score over the first 12 steps: a learnt start minus a fresh one",
            "clipttt-meta",
            measures.head_start,
            "15_meta_clipttt.ipynb#measure-it",
        ),
        costly("Figure 2, left", "refresh-1"),
        *(ablation("Figure 2, left", v) for v in ("refresh-5", "refresh-40")),
        rises(
            "Figure 3",
            "Thousandths of the response's attention on the image: after minus before",
            "clipttt-attention",
            measures.attention_on_image,
            CLIPTTT + "attention",
        ),
        rises(
            "Figure 4",
            "CLIP's margin for people's captions: at severity 5, minus half of that on "
            "the clean image",
            "human-captions",
            measures.margin_kept,
            CLIPTTT + "human-captions",
            "largely stable",
        ),
    ]


def reattention_rows() -> list[Row]:
    def analysis(
        item: str, claim: str, measure: Measure, cell: str, theirs: str
    ) -> Row:
        claim += ", split adversarial"
        return rises(item, claim, "pope", measure, REATTENTION + cell, theirs)

    polled = partial(pair, score="accuracy")
    taken_away = REATTENTION + "taking-parts-away"
    by_iteration = "iteration-by-iteration"
    uncertainty = analysis(
        "Figure 2a",
        "100 × uncertainty: last minus first",
        analyses.uncertainty_change,
        by_iteration,
        "-25.0",
    )
    return [
        *(
            polled("Table 1", "pope", TABLES + "re-attention", "reattention", group=g)
            for g in ("random", "popular", "adversarial")
        ),
        *(
            polled(
                "Table 2",
                "pope-ablations",
                taken_away,
                variant,
                "reattention",
                group="adversarial",
            )
            for variant in ("random-refinement", "no-crops", "no-consistency")
        ),
        diagram("Figure 1", "pope", "08_looking_again.ipynb#the-loop"),
        replace(uncertainty, sign=-1),
        analysis(
            "Figure 2b",
            "Accuracy gained in the first iteration",
            partial(analyses.accuracy_change, end=1),
            by_iteration,
            "+2.8",
        ),
        analysis(
            "Figure 2b",
            "Percentage converged after three iterations, minus 50",
            analyses.most_converge,
            by_iteration,
            "+32.0",
        ),
        analysis(
            "Section 3.5.2",
            "Yes rate for small objects: crops that hold them minus the whole image",
            partial(analyses.crop_gain, sizes=("small",)),
            "gain-by-object-size",
            "positive",
        ),
        pair(
            "Section 4.2.2",
            "mmhal",
            REATTENTION + "mmhal-bench",
            "reattention",
            score="hallucination_rate",
            group="All",
            missing=f"{NO_JUDGE}, and its images",
        ),
        examples("Section 5", "reattention-cases", REATTENTION + "case-studies"),
        analysis(
            "Section 5.2",
            "Percentage hedged: wrong answers minus right ones",
            analyses.hedging_gap,
            "what-becomes-of-an-answer",
            "positive",
        ),
        analysis(
            "Section 6.2",
            "AUROC for finding errors: the four signals together minus the best alone",
            analyses.combined_lead,
            "does-it-notice-its-errors",
            "positive",
        ),
    ]


def page() -> str:
    parts = [OPENING]
    papers = {
        "[ClipTTT](https://arxiv.org/abs/2603.26486)": clipttt_rows(),
        "ClipTTT's supplement": supplement_rows(),
        "[Re-attention](https://arxiv.org/abs/2512.07564)": reattention_rows(),
    }
    for title, rows in papers.items():
        lines = [["Claim", "Theirs", "Ours", "Verdict"], ["---"] * 4]
        lines += [row.cells() for row in rows]
        table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        parts.append(f"## {title}\n\n{table}")
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit(f"{PAGE.name}: differs from the records (make report)")


if __name__ == "__main__":
    main()
