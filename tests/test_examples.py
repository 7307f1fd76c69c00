"""Runs the example resource manager, kills it, and runs it again."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the example needs a POSIX system")

SCRIPT = str(Path(__file__).parents[1] / "examples/job_runner.py")
COMMAND = [sys.executable, SCRIPT]
JOBS = {
    f"{prefix}-{n}" for prefix, count in [("ada-train", 4), ("bob-report", 4), ("eve-test", 6)] for n in range(count)
}


def finish(*arguments, **options):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("14 of 14 jobs succeeded, and the books balance.\n")
    return done.stdout


def run_in_own_session(state):
    os.setsid()
    sys.argv = [SCRIPT, str(state)]
    with open(os.devnull, "w") as sink, redirect_stdout(sink):
        runpy.run_path(SCRIPT, run_name="__main__")


def start_doomed(state):
    """A manager to be killed. Imports are most of its cost, so it is forked from a process that has made them."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "yunicore"])
    manager = context.Process(target=run_in_own_session, args=[state])
    manager.start()
    return manager


def kill_at(state, pattern, count, *, with_children):
    """Kills a manager once `count` files match, or lets it end if it gets there first."""
    manager = start_doomed(state)
    while manager.is_alive() and len(list(state.glob(pattern))) < count:
        time.sleep(0.002)
    with suppress(ProcessLookupError):
        (os.killpg if with_children else os.kill)(manager.pid, signal.SIGKILL)
    manager.join()
    assert manager.exitcode in (0, -signal.SIGKILL)


def attempts(state):
    """The process of each attempt at each job."""
    return {log.stem: [line.split()[-1] for line in log.read_text().splitlines()] for log in state.glob("*.log")}


def results(state):
    return {result.stem: result.read_text() for result in state.glob("*.out")}


def test_the_demo_leaves_nothing_behind(tmp_path):
    out = finish(cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert (out.count("started"), out.count("finished")) == (14, 14)
    assert list(tmp_path.iterdir()) == []


# While the journal is created, at the first launch, with jobs running, at the first result, midway and at the last.
MOMENTS = [("journal.db", 1), ("*.log", 1), ("*.part", 3), ("*.out", 1), ("*.out", 7), ("*.out", 14)]


@pytest.mark.parametrize("with_children", [False, True])
def test_killed_again_and_again_each_job_takes_effect_once(tmp_path, with_children):
    published = []
    for pattern, count in MOMENTS:
        kill_at(tmp_path, pattern, count, with_children=with_children)
        published += results(tmp_path).items()
    finish(tmp_path)

    tried, final = attempts(tmp_path), results(tmp_path)
    assert final == {job: f"result of process {tried[job][-1]}\n" for job in JOBS}
    assert set(published) == set(final.items())
    if not with_children:
        assert {job: len(processes) for job, processes in tried.items()} == dict.fromkeys(JOBS, 1)
    assert finish(tmp_path).count("\n") == 1


def test_a_job_that_outlives_its_manager_is_waited_for(tmp_path):
    first = start_doomed(tmp_path)
    while first.is_alive() and not any(attempts(tmp_path).values()):
        time.sleep(0.002)
    first.kill()
    first.join()
    # Stopped, its jobs are sure to be alive still when the next manager has recovered them.
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        second = subprocess.Popen([*COMMAND, tmp_path], stdout=subprocess.PIPE, text=True)
        assert second.stdout.readline().startswith("recovered")
        time.sleep(0.3)
    finally:
        os.killpg(first.pid, signal.SIGCONT)
    assert "14 of 14" in second.communicate()[0]
    assert {job: len(processes) for job, processes in attempts(tmp_path).items()} == dict.fromkeys(JOBS, 1)
