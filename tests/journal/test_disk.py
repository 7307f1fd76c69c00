"""Disks that refuse writes. Nothing here depends on whether the tests run as root."""

import os
import resource
import shutil
import subprocess
import tempfile

import pytest

from tests.journal.load import Load, Witness
from tests.journal.places import ROOT, SqlitePlace, books_after, books_in, python

OWN_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]

# Root ignores permissions, so it becomes nobody, once a first journal has loaded every module that it will need.
OPEN_WITHOUT_PRIVILEGES = """
import asyncio, os, sys, tempfile
from tests.journal.places import books_in, refusal
from yunicore import backup_journal
asyncio.run(books_in(sys.argv[1]))
if os.geteuid() == 0:
    os.setuid(65534)
print(asyncio.run(refusal(sys.argv[2])))
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    backup_journal(sys.argv[2], folder + "/backup")
"""


def test_real_disks_that_are_full_or_read_only(tmp_path):
    trial = [*OWN_MOUNTS, "mount", "-t", "tmpfs", "none", tmp_path]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this system does not let a process mount a file system of its own")
    cases = python("-m", "pytest", "-q", f"--basetemp={tmp_path / 'cases'}", "tests/journal/small_disk_cases.py")
    environment = os.environ | {"YUNICORE_OUTER_MOUNTS": os.readlink("/proc/self/ns/mnt")}
    run = subprocess.run([*OWN_MOUNTS, *cases], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit a running process")
async def test_a_disk_that_stops_taking_writes_stops_the_writer_and_loses_nothing(place):
    witness = Witness()
    with Load(witness, place.arguments) as load:
        load.hear("released", 100)
        resource.prlimit(load.process.pid, resource.RLIMIT_FSIZE, (0, 0))
        assert load.hear_out().startswith("stopped JournalError the scheduler has stopped: journal ")
    await witness.check(place.location)


@pytest.mark.parametrize("read_only", [".", "journal.db", "journal.db.lock"])
async def test_a_journal_without_write_permission_can_be_backed_up_but_not_opened(tmp_path, read_only):
    with tempfile.TemporaryDirectory() as folder:  # Unlike tmp_path, within reach of another user.
        place = SqlitePlace(folder)
        before = await books_after(place.location, "a")
        for path in (place.folder, *place.folder.iterdir()):
            path.chmod(0o555 if path == place.folder / read_only else 0o777)
        command = python("-c", OPEN_WITHOUT_PRIVILEGES, tmp_path / "first", place.location)
        message = subprocess.check_output(command, cwd=ROOT, text=True)
        assert "Permission denied" in message or "readonly" in message
        assert all(file.stat().st_mode & 0o200 for file in place.folder.glob("*.db-*"))
        (place.folder / read_only).chmod(0o777)
        assert await books_in(place.location) == before
