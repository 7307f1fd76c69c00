"""Plays the file of each kind in cases/.

YuniKorn's answers were recorded from the real core. YARN's and Mesos's restate what those projects' tests assert.
"""

import json
from pathlib import Path

import pytest

from tests.conformance.__main__ import main
from tests.conformance.runner import KINDS, play, read_cases

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    ("kind", "case"),
    [
        pytest.param(kind, case, id=f"{kind}:{name}")
        for kind in KINDS
        for name, case in read_cases(CASES / f"{kind}.jsonl")
    ],
)
def test_the_adapter_gives_the_answers_of_the_case(kind, case):
    play(kind, case)


def test_the_runner_names_each_failure_and_exits_with_an_error(tmp_path, capsys):
    answers = [{"value": 1000}, {"value": 1}, {"error": True}]
    path = tmp_path / "cases.jsonl"
    path.write_text("".join(json.dumps({"resource": "vcore", "text": "1", **answer}) + "\n" for answer in answers))

    assert main(["yunikorn-quantities", str(path)]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "FAILED line 2: '1' gave 1000, not 1",
        "FAILED line 3: '1' gave 1000, not an error",
        "1 passed, 2 failed",
    ]
