"""Each workload runs tiny, for correctness only: its driver audits the ledger and checks what the client holds."""

import json

import pytest

from bench import workloads
from bench.__main__ import main
from bench.drivers import Setting, Unavailable
from bench.meter import Sample
from bench.results import sum_up, unequal_work
from bench.suite import SUITE

SIZE = 0.01
CASES = [pytest.param(name, case, id=f"{name}: {case.label}") for name, entry in SUITE.items() for case in entry.cases]
# Where everything that is asked for fits.
COUNTS = {"uniform": 100, "mixed": 500, "stall": 500, "single": 50, "acquire": 300, "recovery": 10_000, "idle": 50}


@pytest.mark.parametrize(("name", "case"), CASES)
async def test_workload_runs(name, case, tmp_path):
    setting = Setting(1, SIZE, tmp_path / "journal.db" if case.journal else None)
    if case.prepare is not None:
        await case.prepare(setting)
    try:
        sample = await case.drive(setting)
    except Unavailable as error:
        pytest.skip(str(error))
    assert sample.count == COUNTS[name] if name in COUNTS else sample.count > 0


def test_a_seed_gives_the_same_workload_and_another_seed_another():
    assert workloads.constrained(1, SIZE) == workloads.constrained(1, SIZE) != workloads.constrained(2, SIZE)


def test_command_prints_json_and_draws_a_plot(tmp_path, capsys):
    plot = tmp_path / "rates.svg"
    assert main(["uniform", "--size", str(SIZE), "--runs", "2", "--json", "--plot", str(plot)]) == 0
    [result] = json.loads(capsys.readouterr().out)
    assert (result["workload"], result["runs"], result["count"]) == ("uniform", 2, 100)
    assert "uniform: yunicore" in plot.read_text()


def test_command_prints_a_table(capsys):
    assert main(["mixed", "--size", str(SIZE), "--runs", "1"]) == 0
    assert capsys.readouterr().out.split("─")[-1].split()[:3] == ["mixed", "yunicore", "500"]


def test_unknown_workload_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["mixd"])
    assert "no workload 'mixd'" in capsys.readouterr().err


def test_runs_are_summed_up_by_median_and_range():
    samples = [Sample(100, wall_s, 1.0, 50.0, [1.0] * 66 + [wall_s * 10]) for wall_s in (1.0, 4.0, 2.0)]
    result = sum_up("mixed", "yunicore", "grants", samples)
    assert (result.per_s, result.slowest_per_s, result.fastest_per_s) == (50, 25, 100)
    assert (result.stall_p99_ms, result.stall_max_ms) == (10, 40)


@pytest.mark.parametrize(("count", "complaints"), [(96, 0), (104, 0), (94, 1), (106, 1)])
def test_a_peer_that_did_other_work_is_reported(count, complaints):
    ours, peer = (sum_up("mixed", "any", "grants", [Sample(each, 1.0, 1.0, 1.0)]) for each in (100, count))
    peer.yunicore_ratio = 1.0
    assert len(unequal_work([ours, peer])) == complaints
