"""Shows results as a table and as a plot."""

from pathlib import Path

from rich import box
from rich.table import Table

from bench.results import Result

_COLOURS = {"yunicore": "#1f77b4", "yunikorn": "#999999", "yarn": "#cccccc"}


def table(results: list[Result]) -> Table:
    shown = Table("workload", "system", box=box.SIMPLE_HEAD)
    for heading in ("count", "per s", "range", "wall s", "CPU s", "peak MiB"):
        shown.add_column(heading, justify="right", no_wrap=True)
    shown.add_column("remark")
    for result in results:
        shown.add_row(
            result.workload,
            result.system,
            f"{result.count:,}",
            f"{result.per_s:,.0f}",
            f"{result.slowest_per_s:,.0f}-{result.fastest_per_s:,.0f}",
            f"{result.wall_s:.3f}",
            f"{result.cpu_s:.3f}",
            f"{result.peak_mib:,.0f}",
            _remark(result),
        )
    return shown


def _remark(result: Result) -> str:
    if result.yunicore_ratio is not None:
        return f"yunicore: {result.yunicore_ratio:.1f} x this"
    if result.stall_p99_ms is not None:
        return f"stall p99 {result.stall_p99_ms:.1f} ms, max {result.stall_max_ms:.1f}"
    return "" if result.unit == "grants" else result.unit


def plot(results: list[Result], path: Path) -> None:
    """One bar for each result that counts grants, with its range over the runs."""
    from matplotlib.figure import Figure

    results = [result for result in reversed(results) if result.unit == "grants"]
    figure = Figure(figsize=(9, 1.2 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [f"{result.workload}: {result.system}" for result in results],
        [result.per_s for result in results],
        xerr=[[r.per_s - r.slowest_per_s for r in results], [r.fastest_per_s - r.per_s for r in results]],
        color=[_COLOURS.get(result.system, _COLOURS["yunicore"]) for result in results],
    )
    axes.bar_label(bars, [f"{result.per_s:,.0f}" for result in results], padding=4)
    axes.margins(x=0.12, y=0.01)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("grants per second: median, and range over the runs")
    figure.savefig(path)
