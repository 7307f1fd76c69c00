"""Runs one case once, in a process of its own, so that its peak memory and its heap are its own too."""

import argparse
import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from bench.drivers import Driver, Setting, Unavailable
from bench.meter import Sample
from bench.suite import SUITE, Case

_WARM_UP_SIZE = 0.1
_EXIT_UNAVAILABLE = 3


def measure(workload: str, case: Case, seed: int, size: float) -> Sample:
    with tempfile.TemporaryDirectory(prefix="yunicore-bench-") as folder:
        command = [sys.executable, "-m", "bench.worker", workload, case.label, str(seed), str(size), folder]
        if case.prepare is not None:
            _spawn([*command, "--prepare"])
        return _spawn(command)


def _spawn(command: list[str]) -> Sample:
    done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True)
    if done.returncode == _EXIT_UNAVAILABLE:
        raise Unavailable(done.stdout.strip())
    done.check_returncode()
    return msgspec.json.decode(done.stdout, type=Sample)


def _play(drive: Driver, setting: Setting) -> Sample:
    try:
        import uvloop
    except ImportError:
        return asyncio.run(drive(setting))
    return uvloop.run(drive(setting))


def _main() -> int:
    parser = argparse.ArgumentParser()
    for name, kind in (("workload", str), ("label", str), ("seed", int), ("size", float), ("folder", Path)):
        parser.add_argument(name, type=kind)
    parser.add_argument("--prepare", action="store_true")
    options = parser.parse_args()
    case = next(case for case in SUITE[options.workload].cases if case.label == options.label)

    def setting(size: float, journal: str) -> Setting:
        return Setting(options.seed, size, options.folder / journal if case.journal else None)

    try:
        if case.prepare is None:
            _play(case.drive, setting(options.size * _WARM_UP_SIZE, "warm-up.db"))
        drive = case.prepare if options.prepare and case.prepare else case.drive
        sample = _play(drive, setting(options.size, "journal.db"))
    except Unavailable as error:
        print(error)
        return _EXIT_UNAVAILABLE
    print(msgspec.json.encode(sample).decode())
    return 0


if __name__ == "__main__":
    sys.exit(_main())
