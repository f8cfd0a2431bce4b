"""An experiment's changes from its baseline, drawn with their intervals."""

from collections.abc import Mapping, Sequence

from hallutools.display.figures import BLUE, GREY, Html, show, subplots
from hallutools.experiments.results import Results


def plot_changes(
    results: Results, scores: Mapping[str, str], without: Sequence[str] = ()
) -> Html:
    """A panel for each score, under its heading. `without` leaves variants out."""
    order = [v for v in results.records if v not in (results.baseline, *without)]
    rows = [row for name in order for row in results.rows if row.variant == name]
    figure, axes = subplots(
        1, len(scores), height=0.9 + 0.3 * len(rows), sharey=True, squeeze=False
    )
    for axis, (score, heading) in zip(axes.flat, scores.items(), strict=True):
        for y, row in enumerate(rows):
            if change := row.figures[score].change:
                axis.plot([change.low, change.high], [y, y], color=BLUE)
                axis.plot(change.value, y, "o", color=BLUE)
        axis.axvline(0, color=GREY, linewidth=1)
        axis.set(title=heading)
    labels = [
        f"{row.variant}, {results.split_by} {row.group}" if row.group else row.variant
        for row in rows
    ]
    axes[0, 0].set_yticks(range(len(rows)), labels)
    axes[0, 0].invert_yaxis()
    what, n = f"change from {results.baseline}", min(row.n for row in rows)
    figure.supxlabel(f"{what}, with 95% interval; n = {n}", size=10)
    return show(figure, f"Each variant's {what} in {', '.join(scores.values())}.")
