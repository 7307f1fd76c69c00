"""More of Hadoop's own tests, in the format of the conformance cases."""

from pathlib import Path

import pytest

from tests.conformance.runner import play, read_cases

CASES = dict(read_cases(Path(__file__).parents[1] / "conformance" / "cases" / "yarn-restated.jsonl"))


@pytest.mark.parametrize("name", CASES)
def test_the_numbers_are_those_that_hadoop_asserts(name):
    play("yarn", CASES[name])
