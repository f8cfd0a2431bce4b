"""Files that an earlier release wrote, kept in tests/released, must open whole."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import stand_ins as toy

from hallutools.experiments.records import BOOK
from hallutools.experiments.registry import EXPERIMENTS
from hallutools.experiments.runner import recorded, run

RELEASED = Path(__file__).parent / "released"
CASES = "reattention-cases"


def by_id(records):
    return {record["id"]: record for record in records}


def test_version_1_of_reattention_opens_alone_and_beside_todays(tmp_path):
    [file] = (RELEASED / CASES).iterdir()
    written = by_id(map(json.loads, file.read_text().splitlines()))
    assert by_id(recorded(CASES, folder=RELEASED).finished("reattention")) == written

    for source in (RELEASED, BOOK):
        shutil.copytree(source / CASES, tmp_path / CASES, dirs_exist_ok=True)
    both = recorded(CASES, folder=tmp_path)
    assert by_id(both.finished("reattention-v1")) == written
    assert both.finished("reattention") == recorded(CASES).finished("reattention")
    assert "reattention-v1" in str(both)


def test_an_earlier_scoring_opens_alone_and_beside_todays(tmp_path, monkeypatch):
    then = toy.experiment(toy.PLAIN)
    now = replace(then, task=replace(then.task, version=2))
    monkeypatch.setitem(EXPERIMENTS, now.name, now)
    old = run(then, 2, out=tmp_path).finished("plain")
    assert recorded(now, folder=tmp_path).finished("plain") == old

    new = run(now, 1, out=tmp_path).finished("plain")
    both = recorded(now, folder=tmp_path)
    assert (both.finished("plain"), both.finished("plain-task1")) == (new, old)
