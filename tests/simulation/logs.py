"""Writes small logs, and runs the command on them."""

import json

from yunicore.cli import main


def row(submit=0, run=10, cpus=1, *, estimate=-1, user=1, group=1, given=None, status=1):
    given = cpus if given is None else given
    return f"1 {submit} -1 {run} {given} -1 -1 {cpus} {estimate} -1 {status} {user} {group} -1 -1 -1 -1 -1"


def log_text(*rows, header="; MaxProcs: 4"):
    """With the usual header, the first row is line 2."""
    return "\n".join([header, *rows]) + "\n"


def write_log(folder, *rows, **options):
    path = folder / "log.swf"
    path.write_text(log_text(*rows, **options), encoding="utf-8")
    return path


def simulate(capsys, *arguments):
    status = main(["simulate", *map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    assert (status, err) == (0, "")
    return json.loads(out)
