"""The conformance cases of the protocols hold under the FairScheduler too."""

from pathlib import Path

import pytest

from tests.conformance.runner import play, read_cases

CASES = dict(read_cases(Path(__file__).parents[1] / "conformance" / "cases" / "yarn.jsonl"))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["scheduler"] == "any"])
def test_the_fair_scheduler_answers_alike(name):
    play("yarn", {**CASES[name], "scheduler": "fair"})
