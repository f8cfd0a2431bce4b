"""Files that an earlier release wrote, kept in tests/released, must open whole."""

import json
import shutil
from pathlib import Path

from hallutools.experiments.records import BOOK
from hallutools.experiments.runner import recorded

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
