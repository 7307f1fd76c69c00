"""Run by `test_disk.py` in a mount namespace of their own, where each gets a small file system in memory."""

import contextlib
import os
import subprocess

import pytest

from tests.journal.contract import frames, snapshot_in
from tests.journal.load import Load, Witness
from tests.journal.places import books_after, books_in, refusal
from yunicore import JournalDamaged, JournalError, backup_journal

PAGE_BYTES = 4_096


@pytest.fixture(autouse=True)
def remount(place):
    assert os.readlink("/proc/self/ns/mnt") != os.environ["YUNICORE_OUTER_MOUNTS"]
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", place.folder], check=True)
    return lambda options: subprocess.run(["mount", "-o", f"remount,{options}", "none", place.folder], check=True)


@contextlib.contextmanager
def only_free(folder, pages):
    status = os.statvfs(folder)
    (folder / "ballast").write_bytes(bytes(max(0, status.f_bavail * status.f_frsize - pages * PAGE_BYTES)))
    yield
    (folder / "ballast").unlink()


async def test_a_writer_stops_when_the_disk_fills_and_goes_on_when_there_is_room(place, remount):
    witness = Witness()
    for size_mib in (1, 2, 3):
        remount(f"size={size_mib}m")
        with Load(witness, place.arguments) as load:
            assert "cannot be written: database or disk is full" in load.hear_out()
        await witness.check(place.for_inspection())
    assert witness.said["released"]


@pytest.mark.parametrize("is_new", [True, False])
async def test_a_disk_that_fills_at_any_step_of_opening_harms_nothing(place, is_new):
    before = await (books_in(None) if is_new else books_after(place.location, "a"))
    files, refused = place.files(), 0
    for pages in range(30):
        place.lay_out(files)
        with only_free(place.folder, pages):
            try:
                assert await books_in(place.location) == before
            except JournalError as error:
                assert not isinstance(error, JournalDamaged)
                assert "full" in str(error) or "No space" in str(error)
                refused += 1
        assert await books_in(place.location) == before
    assert 0 < refused < 30


def test_a_snapshot_that_does_not_fit_leaves_the_one_before(place):
    with place.store() as store:
        store.append(frames(1, 9))
        store.write_snapshot(3, frames(0, 0))
        with pytest.raises(JournalError, match="full"):
            store.write_snapshot(6, frames(0, 9, 600_000))
    with place.store() as store:
        assert snapshot_in(store) == (3, 1, frames(0, 0))
        assert list(store.read_batches(3)) == frames(4, 9)


async def test_a_backup_that_does_not_fit_leaves_nothing(place, tmp_path):
    await books_after(tmp_path / "source", "a", data="x" * 100_000)
    with only_free(place.folder, 10), pytest.raises(JournalError, match="full"):
        backup_journal(tmp_path / "source", place.location)
    assert os.listdir(place.folder) == []


async def test_a_read_only_disk_is_refused_by_name(place, remount):
    before = await books_after(place.location, "a")
    remount("ro")
    assert "Read-only file system" in await refusal(place.location)
    assert "Read-only file system" in await refusal(place.folder / "new.db")
    remount("rw")
    assert await books_in(place.location) == before


@pytest.mark.parametrize("has_crashed", [False, True])
async def test_a_journal_can_be_backed_up_from_a_read_only_disk(place, remount, tmp_path, has_crashed):
    remount("size=32m")
    witness = Witness()
    with Load(witness, place.arguments) as load:
        load.hear("released")
    if not has_crashed:
        await witness.check(place.location)
    remount("ro")
    backup_journal(place.location, tmp_path / "backup")
    await witness.check(tmp_path / "backup")
