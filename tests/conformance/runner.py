"""Plays files of cases, one JSON object a line, through an adapter's public interface."""

import inspect
import json
from pathlib import Path

import anyio

from tests.conformance import mesos_cases, yarn_cases, yunikorn_configs, yunikorn_scenarios

# A kind's player takes one case and raises if the adapter answers otherwise. It may be async.
KINDS = {
    "mesos": mesos_cases.play_case,
    "mesos-resources": mesos_cases.play_resources,
    "yarn": yarn_cases.play_case,
    "yunikorn-configs": yunikorn_configs.play_config,
    "yunikorn-quantities": yunikorn_configs.play_quantity,
    "yunikorn-scenarios": yunikorn_scenarios.play_scenario,
}


def read_cases(path):
    """Pairs of a name and a case."""
    lines = Path(path).read_text(encoding="utf-8-sig").split("\n")
    cases = [(number, json.loads(line)) for number, line in enumerate(lines, 1) if line.strip()]
    return [(case.get("name", case.get("id", f"line {number}")), case) for number, case in cases]


def play(kind, case):
    if inspect.iscoroutinefunction(KINDS[kind]):
        anyio.run(KINDS[kind], case)
    else:
        KINDS[kind](case)
