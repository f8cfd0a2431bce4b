"""What the reference pages say, against what the code does."""

import json
import re
from pathlib import Path

from hallutools.cli import main
from hallutools.experiments import runner
from hallutools.metrics.chair import chair_counts
from hallutools.scoring import score_chair, score_pope
from hallutools.truth import coco_vocabulary


def page(name):
    return (Path(__file__).parents[1] / "book" / name).read_text(encoding="utf-8")


def cells(source):
    """What was published, and ours, in the row that names this source."""
    [row] = [line for line in page("data.md").splitlines() if f"(`{source}`)" in line]
    return [cell.strip() for cell in row.split("|")[2:4]]


def test_the_chair_row(data_folder):
    path = data_folder / "chair/published_llava15_scored.json"
    published = json.loads(path.read_bytes())
    overall = published["overall_metrics"]
    theirs = [100 * overall[name] for name in ("CHAIRs", "CHAIRi", "Recall")]
    report = score_chair(path, truth_key="mscoco_gt_words")
    ours = [report[name] for name in ("chair_s", "chair_i", "recall")]

    def agrees(row):
        counts = chair_counts(row["caption"], row["mscoco_gt_words"], coco_vocabulary())
        return counts["hallucinated"] == row["metrics"]["CHAIRs"]

    same = sum(map(agrees, published["sentences"]))
    assert cells("Areebol/vlm-decoding-hal") == [
        "CHAIRs {:.1f}, CHAIRi {:.2f}, recall {:.2f}".format(*theirs),
        "{:.1f}, {:.2f}, {:.2f}; the same verdict on {} captions".format(*ours, same),
    ]


def test_the_pope_row(data_folder):
    report = score_pope(
        data_folder / "pope/published_llava15_7b_adversarial.jsonl",
        data_folder / "pope/coco_pope_adversarial.json",
    )
    counts = "TP {tp}, FP {fp}, TN {tn}, FN {fn}".format(**report)
    assert cells("Haoming2000/VLM-Benchmarks") == [counts, "The same"]


def test_the_reviewers_commands_name_real_experiments(tmp_path, monkeypatch):
    def read_instead(experiment, n, *, only, profile, **options):
        return runner.recorded(experiment, n, only=only, profile=profile, folder="none")

    monkeypatch.setattr(runner, "run", read_instead)
    monkeypatch.chdir(tmp_path)
    Path("ids.txt").write_text("139")
    commands = re.findall(r"hallutools (run \w[^`#\n]*)", page("reviewing.md"))
    assert {main(command.split()) for command in commands} == {0}


def test_the_reviewers_row_is_the_reports():
    [code] = re.findall(r"```python\n(.*?)```", page("reviewing.md"), re.DOTALL)
    printed = []
    exec(code, {"print": lambda first, *rest, sep="": printed.append(first)})
    [row] = re.findall(r"Table 1\.\*\* CHAIRs: vcd minus greedy<.*", page("report.md"))
    figure = "{:+.1f} [{:+.1f}, {:+.1f}]".format(*printed[1])
    assert figure in row.replace("&nbsp;", " ")


def test_the_report_has_a_row_for_every_table_and_figure():
    _, *sections = page("report.md").split("\n## ")
    paper, supplement, reattention = (
        "; ".join(re.findall(r"^\| \*\*(.+?)\.\*\*", section, re.MULTILINE))
        for section in sections
    )
    supplement += "".join(re.findall(r"supplement [^;]+", paper))
    # How many tables and figures each of the three has.
    for items, tables, figures in [
        (re.sub(r"supplement [^;]+", "", paper), 7, 6),
        (supplement, 7, 6),
        (reattention, 2, 2),
    ]:
        for kind, count in [("Table", tables), ("Figure", figures)]:
            found = set(map(int, re.findall(rf"{kind} (\d)", items)))
            assert found == set(range(1, count + 1))
