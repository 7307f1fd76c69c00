"""What every peer offers, and how its driver is run."""

import re
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TypedDict

import msgspec

from bench.workloads import Workload

TIMEOUT_S = 600.0


class PeerUnavailable(Exception):
    """The peer cannot be built on this machine."""


class PeerFailed(Exception):
    """The peer's driver crashed, timed out or printed no measurement."""


class Measurement(TypedDict):
    grants: int
    wall_s: float
    cpu_s: float
    peak_mib: float
    version: str


class Peer(ABC):
    name: str

    @abstractmethod
    def build_command(self) -> list[str]:
        """The command that builds the driver, from the folder of its sources."""

    @abstractmethod
    def run_command(self) -> list[str]:
        """The command that starts the built driver, without the workload's path."""

    def supports(self, workload: Workload) -> bool:
        return True

    def build(self) -> None:
        if sys.platform != "linux":
            raise PeerUnavailable(f"{self.name}: the driver reads its peak memory from Linux's /proc")
        self._execute(self.build_command(), Path(__file__).parent / self.name, TIMEOUT_S, PeerUnavailable)

    def run(self, workload: Workload, timeout_s: float = TIMEOUT_S) -> Measurement:
        """Measure the workload once, in a fresh process. Call `build` first."""
        if not self.supports(workload):
            raise ValueError(f"{self.name} does not support the workload {workload.name}")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "workload.json")
            path.write_bytes(msgspec.json.encode(workload))
            output = self._execute([*self.run_command(), str(path)], path.parent, timeout_s, PeerFailed)
        try:
            return msgspec.json.decode(output.strip().rpartition("\n")[2], type=Measurement)
        except msgspec.DecodeError as error:
            raise PeerFailed(f"{self.name}: no measurement in the output: {error}") from error

    def _execute(self, command: list[str], folder: Path, timeout_s: float, failure: type[Exception]) -> str:
        """Return the command's output. A failure's message is one line, and its note holds the rest."""
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=timeout_s)
        except FileNotFoundError as error:
            raise failure(f"{self.name}: {command[0]} was not found") from error
        except subprocess.TimeoutExpired as error:
            raise failure(f"{self.name}: {command[0]} did not finish in {timeout_s:g} s") from error
        if done.returncode:
            output = re.sub(r"\x1b\[\d*m", "", done.stdout + done.stderr)  # Maven colours even in batch mode
            problem = failure(f"{self.name}: {_cause(output) or f'exit status {done.returncode}'}")
            problem.add_note(output)
            raise problem
        return done.stdout


def _cause(output: str) -> str:
    """The first line that is not progress, a start-up message or a compiler's heading."""
    noise = re.compile(r"^(\s*$|go: downloading|#|\[ERROR\] COMPILATION ERROR)|\tINFO\t")
    return next((line.strip() for line in output.splitlines() if not noise.search(line)), "")
