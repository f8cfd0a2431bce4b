"""Results as text for a terminal, and as HTML for a notebook."""

import math
import re
import textwrap
from html import escape
from typing import TYPE_CHECKING

from tabulate import tabulate

from hallutools.experiments.judging import needs_judge
from hallutools.metrics.intervals import Interval

if TYPE_CHECKING:
    from hallutools.experiments.results import Figure, Results, Row

VERDICTS = {True: "agrees", False: "DIFFERS", None: "cannot say"}
FAILURES_SHOWN = 5


def _number(value: float | None, sign: str = "") -> str:
    return "" if value is None or math.isnan(value) else f"{value:{sign}z.1f}"


def interval_text(interval: Interval | None, sign: str = "") -> str:
    if interval is None:
        return ""
    value, low, high = (_number(number, sign) for number in interval)
    return f"{value} [{low}, {high}]" if low and high else value


def _other_model(results: "Results") -> bool:
    book = results.book
    return book is not None and book.setup.model_name != results.setup.model_name


def _book(results: "Results", row: "Row", figure: "Figure") -> str:
    if figure.book is None:
        return ""
    verdict = "another model" if _other_model(results) else VERDICTS[figure.agrees]
    return f"{_number(figure.book)} (n {row.book_n}), {verdict}"


def _shown(results: "Results", row: "Row") -> list[tuple[str, "Figure | None"]]:
    shown = results.experiment.task.shown
    return [(heading, row.figures.get(score)) for score, heading in shown.items()]


def _title(results: "Results") -> str:
    setup = results.setup
    title = results.experiment.title.removesuffix(f" on {setup.model_name}")
    return f"{title}: {setup.model_name}, seed {setup.seed}"


def _agreement(results: "Results") -> str:
    compared = results.comparisons
    if not compared:
        return "The book has no record of these examples, so nothing is compared."
    if _other_model(results):
        return "Another model's figures need not agree with the book's."
    if results.agrees is None:
        return "Too few images are shared to say whether this agrees with the book."
    rule = "on the examples that both have, a paired interval"
    if results.agrees:
        return f"This run agrees with the book: {rule} holds zero for every figure."
    count = sum(verdict is False for _, _, verdict in compared)
    return (
        f"This run differs from the book: {rule} misses zero for {count} of "
        f"{len(compared)} figures. About one in twenty would by chance."
    )


def notes(results: "Results") -> list[str]:
    rows, baseline = results.rows, results.baseline
    lines = [
        "n counts images. Brackets are 95% intervals, resampled by image; on a few "
        f"images they are too narrow, and one gives none. Changes are from {baseline}, "
        "paired on the examples that both finished."
    ]
    if any(figure.paper is not None for row in rows for figure in row.figures.values()):
        lines.append(
            f"The paper's figures are theirs: {results.experiment.paper_source}."
        )
        if results.setup.profile != "paper":
            lines[-1] += " A small model tests the idea, not the paper's numbers."
    for row in rows:
        if row.variant != baseline and row.paired_n < row.n:
            name = f"{row.variant} {row.group}".strip()
            lines.append(f"{name} is paired on {row.paired_n} of its {row.n} images.")
    if not results.same_pixels:
        lines.append("Warning: variants saw different pixels for the same example.")
    failed = {(r["example"]["image"], r["error"]): None for r in results.failures}
    lines += [f"Failed: image {i}, {error}" for i, error in failed][:FAILURES_SHOWN]
    if len(failed) > FAILURES_SHOWN:
        lines.append(
            f"{len(failed) - FAILURES_SHOWN} more failures are in the records."
        )
    if results.book:
        lines.append(_agreement(results))
        if (book := results.book.setup) != results.setup:
            lines[-1] += f" The book used {book.model_name}, seed {book.seed}."
    return lines


def _not_recorded(results: "Results") -> str:
    """In place of an empty table: how to fill it, and what the paper found."""
    experiment = results.experiment
    judge = " --judge URL --judge-model NAME" if needs_judge(experiment) else ""
    command = f"hallutools run {experiment.name}{judge}"
    theirs = []
    for key, paper in experiment.paper.items():
        group, variant = key if isinstance(key, tuple) else ("", key)
        shown = experiment.task.shown.items()
        figures = [
            f"{name} {paper[score]:g}" for score, name in shown if score in paper
        ]
        if (
            figures
            and variant in results.records
            and bool(group) == bool(results.split_by)
        ):
            theirs.append(f"{group} {variant} {', '.join(figures)}".strip())
    line = f"{experiment.title}: not recorded. Run `{command}`."
    if not theirs:
        return line
    return (
        f"{line} The paper's figures ({experiment.paper_source}): {'; '.join(theirs)}."
    )


def as_text(results: "Results") -> str:
    if not any(results.records.values()):
        return textwrap.fill(_not_recorded(results), 88, break_on_hyphens=False)
    header = ["Variant", "n", "Failed", "Score", "Paper's", "Ours", "Change", "Book"]
    groups: dict[str, list[list[object]]] = {}
    for row in results.rows:
        lines = groups.setdefault(row.group, [])
        start: list[object] = [row.variant, row.n, row.failures]
        for heading, figure in _shown(results, row):
            if figure:
                cells = [_number(figure.paper), interval_text(figure.ours)]
                cells += [
                    interval_text(figure.change, "+"),
                    _book(results, row, figure),
                ]
                lines.append([*start, heading, *cells])
                start = [""] * len(start)
        if not row.figures:
            lines.append([*start, "no records", "", "", "", ""])
    columns = len(header) if results.book else -1
    parts = [_title(results)]
    for group, lines in groups.items():
        body = [line[:columns] for line in lines]
        grid = tabulate(body, header[:columns], disable_numparse=True)
        parts.append(f"{results.split_by}: {group}\n{grid}" if group else grid)
    parts.append("\n".join(textwrap.fill(note, 88) for note in notes(results)))
    return "\n\n".join(parts)


def as_html(results: "Results") -> str:
    from hallutools.display.figures import Html
    from hallutools.display.text import table

    if not any(results.records.values()):
        line = re.sub("`(.+?)`", r"<code>\1</code>", escape(_not_recorded(results)))
        return Html(f"<p>{line}</p>")._repr_html_()

    def cell(row: "Row", figure: "Figure | None") -> Html:
        if figure is None:
            return Html("")
        value, _, spread = interval_text(figure.ours).partition(" ")
        below = {
            "change": interval_text(figure.change, "+"),
            "paper’s": _number(figure.paper),
            "book": _book(results, row, figure),
        }
        small = [spread, *(f"{name} {text}" for name, text in below.items() if text)]
        lines = "<br>".join(escape(line).replace(", ", ",&nbsp;") for line in small)
        return Html(f"<strong>{value}</strong> <small>{lines}</small>")

    grouped = [results.split_by.capitalize()] if results.split_by else []
    header = [
        *grouped,
        "Variant",
        "n",
        "Failed",
        *results.experiment.task.shown.values(),
    ]
    body = [
        [row.group] * len(grouped)
        + [row.variant, row.n, row.failures]
        + [cell(row, figure) for _, figure in _shown(results, row)]
        for row in results.rows
    ]
    title = Html(f"<p><strong>{escape(_title(results))}</strong></p>")
    below = Html(f"<p><small>{'<br>'.join(map(escape, notes(results)))}</small></p>")
    return (title + table(header, body) + below)._repr_html_()
