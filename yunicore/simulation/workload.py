"""What every trace format is read into, and what a replay takes."""

from collections.abc import Sequence

from msgspec import Struct

from yunicore import InvalidInput

LINES_KEPT_PER_CAUSE = 10


class TraceError(InvalidInput):
    """A trace cannot be read or replayed."""


class Job(Struct, frozen=True, gc=False):
    """One job. `line` is where the trace has it."""

    line: int
    submit_s: float
    run_s: float
    cpus: int
    estimate_s: float | None
    user: str
    group: str | None


class Finding(Struct):
    """The rows that share one cause: how many, the first few of their lines, and the particulars of the first."""

    cause: str
    count: int
    lines: list[int]
    example: str | None

    def __str__(self) -> str:
        lines = ", ".join(map(str, self.lines)) + (", ..." if self.count > len(self.lines) else "")
        example = f"; first: {self.example}" if self.example else ""
        return f"{self.cause} ({'line' if self.count == 1 else 'lines'} {lines}{example})"


class Findings:
    """Counts rows by cause. Causes are fixed phrases, so this stays small whatever the trace holds."""

    def __init__(self) -> None:
        self._by_cause: dict[str, Finding] = {}

    def add(self, cause: str, line: int, example: str | None = None) -> None:
        finding = self._by_cause.get(cause)
        if finding is None:
            finding = self._by_cause[cause] = Finding(cause, 0, [], example)
        finding.count += 1
        if len(finding.lines) < LINES_KEPT_PER_CAUSE:
            finding.lines.append(line)

    def commonest_first(self) -> list[Finding]:
        return sorted(self._by_cause.values(), key=lambda finding: -finding.count)


class Workload(Struct, frozen=True, kw_only=True):
    """`jobs` are in order of arrival. `cpus` is the size of the machine, where the trace gives it beyond doubt."""

    jobs: Sequence[Job]
    cpus: int | None
    skipped: list[Finding]
    notes: list[Finding]
