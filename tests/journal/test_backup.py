import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.journal.load import Load, Witness
from tests.journal.places import FREQUENT_SNAPSHOTS, books, books_after, books_in, refusal, work
from yunicore import InvalidInput, JournalDamaged, JournalError, JournalLocked, Scheduler, backup_journal


async def test_a_backup_by_the_writers_own_process_has_all_that_was_acknowledged(place, tmp_path):
    async with Scheduler(FREQUENT_SNAPSHOTS, journal=place.location) as scheduler:
        await work(scheduler, range(10))
        before = await books(scheduler)
        await asyncio.to_thread(backup_journal, place.location, tmp_path / "backup")
        assert sorted(os.listdir(tmp_path)) == ["backup", "live"]
        await refusal(place.location, JournalLocked)
        await work(scheduler, "z")
        after = await books(scheduler)
    assert await books_in(tmp_path / "backup") == before
    assert await books_in(place.location) == after


async def test_backups_of_a_writer_under_load_have_all_that_was_acknowledged(place, tmp_path):
    witness = Witness()
    with Load(witness, place.arguments) as load, ThreadPoolExecutor(1) as thread:
        for number in range(8):
            load.hear("released", 200)
            granted, released = set(witness.grants), set(witness.said["released"])
            copying = thread.submit(backup_journal, place.location, tmp_path / str(number))
            while not copying.done():
                load.hear("released")
            copying.result()
            live = {each.id for each in (await books_in(tmp_path / str(number)))[-1]}
            assert live and not live & released
            if granted - live - witness.said["releasing"]:
                load.hear("released", 3_000)  # More than the pipe holds, so all that was said before the copy.
            assert granted - live <= witness.said["releasing"]
    await witness.check(place.location)


async def test_a_backup_of_a_crashed_journal_includes_its_log(place, tmp_path):
    witness = Witness()
    with Load(witness, place.arguments) as load:
        load.hear("released")
    backup_journal(place.location, tmp_path / "backup")
    await witness.check(tmp_path / "backup")


async def test_a_backup_is_as_private_as_its_journal_which_it_leaves_unchanged(place, tmp_path):
    before = await books_after(place.location, "a")
    place.location.chmod(0o600)
    content = place.files()[""]
    backup_journal(place.location, tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
    assert place.files()[""] == content
    assert await books_in(place.location) == await books_in(tmp_path / "backup") == before


@pytest.mark.parametrize("suffix", ["", "-wal", ".lock"])
async def test_a_backup_overwrites_nothing_and_avoids_the_remains_of_another_journal(place, tmp_path, suffix):
    await books_after(place.location, "a")
    (taken := tmp_path / f"backup{suffix}").write_text("mine")
    with pytest.raises(InvalidInput, match="exists"):
        backup_journal(place.location, tmp_path / "backup")
    assert taken.read_text() == "mine"


async def test_a_damaged_journal_yields_no_backup(place, tmp_path):
    await books_after(place.location, "a")
    place.sql("UPDATE batches SET checksum = 0 WHERE seq = 2")
    with pytest.raises(JournalDamaged, match="batch 2 fails its checksum"):
        backup_journal(place.location, tmp_path / "backup")
    assert os.listdir(tmp_path) == ["live"]


async def test_a_bad_source_or_target_is_named(place, tmp_path):
    with pytest.raises(JournalError, match="is missing or empty"):
        backup_journal(place.location, tmp_path / "backup")
    place.location.write_text("notes")
    with pytest.raises(JournalError, match="is not a yunicore journal"):
        backup_journal(place.location, tmp_path / "backup")
    place.location.unlink()
    await books_after(place.location, "a")
    with pytest.raises(JournalError, match=r"cannot be copied to .*absent.*No such file"):
        backup_journal(place.location, tmp_path / "absent" / "backup")
    assert os.listdir(tmp_path) == ["live"]
