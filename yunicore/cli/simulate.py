"""`yunicore simulate`: its options, and its summary as tables or JSON."""

import argparse
import json
from collections.abc import Iterator

import msgspec
from rich import box
from rich.console import RenderableType
from rich.table import Column, Table

from yunicore import Config
from yunicore.cli import terminal
from yunicore.simulation.policies import POLICIES, with_policy
from yunicore.simulation.replay import replay
from yunicore.simulation.summary import Figures, Summary, summarize
from yunicore.simulation.swf import CPUS_MAX, read_swf
from yunicore.simulation.workload import TraceError

HELP = "Replay a workload log through the scheduler, on a virtual clock."

_QUEUES_SHOWN_MAX = 20
_FIGURE_TITLES = ("Jobs", "Mean wait", "Longest wait", "Mean bounded slowdown", "Utilization")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a Standard Workload Format log, plain or gzipped")
    parser.add_argument(
        "--policy",
        choices=POLICIES,
        help="strict arrival order, fair shares among users (the default), or arrival order with backfill;"
        " with --config it replaces the config's orders and backfill",
    )
    parser.add_argument("--cpus", type=_cpu_count, metavar="N", help="size of the pool (default: the log's header)")
    parser.add_argument("--config", metavar="FILE", help="queues, rules, limits and policies, in TOML")
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of tables")
    parser.set_defaults(run=_run)


def _cpu_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= float(text) <= CPUS_MAX):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {CPUS_MAX:,}")
    return int(text)


def _run(arguments: argparse.Namespace) -> None:
    config = Config() if arguments.config is None else Config.load(arguments.config)
    if arguments.policy is not None:
        config = with_policy(config, arguments.policy)
    with terminal.progress_bar() as report:
        report("Reading", 0, None)
        workload = read_swf(arguments.trace)
        cpus = arguments.cpus or workload.cpus
        if cpus is None:
            raise TraceError(
                f"{arguments.trace}: its header does not give one whole number as MaxProcs (or MaxNodes);"
                " give the size of the pool with --cpus"
            )
        outcome = replay(workload, config, cpus, lambda done: report("Replaying", done, len(workload.jobs)))
    if not outcome.finished:
        causes = "; ".join(f"{finding.count:,} x {finding}" for finding in outcome.never_ran)
        raise TraceError(f"{arguments.trace}: no job could run: {causes}")
    summary = summarize(workload, outcome)
    if arguments.json:
        # Unlike msgspec, `json` escapes everything outside ASCII, which includes some control codes.
        terminal.write(json.dumps(msgspec.to_builtins(summary), indent=2) + "\n")
    else:
        terminal.show(_totals(summary, arguments), *_queues(summary), *_findings(summary))


def _totals(summary: Summary, arguments: argparse.Namespace) -> Table:
    table = Table(Column(), Column(justify="right", overflow="fold"), show_header=False, box=box.ROUNDED)
    table.add_row("Trace", terminal.literal(arguments.trace))
    if arguments.config is not None:
        table.add_row("Config", terminal.literal(arguments.config))
    table.add_row("Policy", arguments.policy or ("fair" if arguments.config is None else "as configured"))
    table.add_row("Processors", f"{summary.cpus:,}", end_section=True)
    for title, cell in zip(_FIGURE_TITLES, _cells(summary)):
        table.add_row(title, cell)
    table.add_row("Makespan", f"{summary.makespan_s:,.0f} s", end_section=True)
    if summary.preemptions:
        table.add_row("Preemptions", f"{summary.preemptions:,}")
        table.add_row("Work lost", f"{summary.lost_cpu_s:,.0f} cpu-s")
    table.add_row("Rows skipped", f"{summary.skipped_rows:,}")
    table.add_row("Jobs that never ran", f"{summary.never_ran_jobs:,}")
    return table


def _queues(summary: Summary) -> Iterator[RenderableType]:
    if len(summary.queues) > 1:
        columns = [Column(title, justify="right", overflow="fold") for title in _FIGURE_TITLES]
        table = Table(Column("Queue", overflow="fold"), *columns, box=box.SIMPLE_HEAD, collapse_padding=True)
        busiest = sorted(summary.queues.items(), key=lambda item: -item[1].utilization)
        for path, figures in busiest[:_QUEUES_SHOWN_MAX]:
            table.add_row(terminal.literal(path), *_cells(figures))
        if len(busiest) > _QUEUES_SHOWN_MAX:
            table.caption = f"The {_QUEUES_SHOWN_MAX} busiest of {len(busiest):,} queues; --json has all."
        yield table
    if summary.users_were_dealt:
        yield terminal.literal("The config has no rules, so users were dealt to its queues in turn.")


def _findings(summary: Summary) -> Iterator[RenderableType]:
    for title, findings in ("Skipped", summary.skipped), ("Never ran", summary.never_ran), ("Note", summary.notes):
        for finding in findings:
            yield terminal.literal(f"{title}: {finding.count:,} x {finding}")


def _cells(figures: Figures) -> tuple[str, ...]:
    return (
        f"{figures.jobs:,}",
        f"{figures.mean_wait_s:,.2f} s",
        f"{figures.max_wait_s:,.0f} s",
        f"{figures.mean_bounded_slowdown:,.2f}",
        f"{figures.utilization:.2%}",
    )
