"""What every store must do. A subclass gives the `place` fixture."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from tests.journal.load import Load, Witness, kill_again_and_again
from tests.journal.places import FREQUENT_SNAPSHOTS, books, books_after, books_in, refusal, work
from yunicore import Ask, Config, Granted, JournalDamaged, JournalError, JournalLocked, Queue, Scheduler
from yunicore.journal import codec
from yunicore.journal.store import FORMAT_VERSION, Frame
from yunicore.model.events import Record

PATIENCE_S = 60


def frames(first, last, size=10):
    return [Frame(number, 2**32 - 1 - number, bytes([number % 256]) * size) for number in range(first, last + 1)]


def snapshot_in(store):
    stored = store.read_snapshot()
    return stored and (stored.seq, stored.part_count, list(stored.parts))


class AnyStore:
    def test_a_new_journal_is_empty(self, place):
        with place.store() as store:
            assert (store.read_snapshot(), list(store.read_batches(0))) == (None, [])

    @pytest.mark.parametrize(("count", "size"), [(1, 0), (256, 1), (2_500, 10), (3, 3 << 20)])
    def test_batches_come_back_as_they_went_in(self, place, count, size):
        written = frames(1, count + 1, size)
        with place.store() as store:
            store.append(written[:1])
            store.append(written[1:])
        with place.store() as store:
            assert list(store.read_batches(0)) == written
            assert list(store.read_batches(count)) == written[-1:]
            assert list(store.read_batches(count + 1)) == []

    def test_snapshots_replace_what_came_before_them(self, place):
        with place.store() as store:
            for seq in (100, 200, 300):
                store.append(frames(seq - 99, seq))
                store.write_snapshot(seq - 2, frames(0, seq // 100, 2 << 20))
        with place.store() as store:
            assert snapshot_in(store) == (298, 4, frames(0, 3, 2 << 20))
            assert list(store.read_batches(298)) == frames(299, 300)
        assert place.count("snapshot_parts") == 4
        assert place.count("batches") <= 103  # A shared store keeps one more stretch, for its standbys.

    def test_a_snapshot_that_breaks_off_leaves_the_one_before(self, place):
        def breaking_off():
            yield from frames(0, 2, 3 << 20)
            raise InterruptedError

        with place.store() as store:
            store.append(frames(1, 9))
            store.write_snapshot(3, frames(0, 0))
            with pytest.raises((InterruptedError, JournalError)):
                store.write_snapshot(6, breaking_off())
        with place.store() as store:
            assert snapshot_in(store) == (3, 1, frames(0, 0))
            assert list(store.read_batches(3)) == frames(4, 9)
            store.append(frames(10, 10))
            store.write_snapshot(10, frames(0, 1))
        assert place.count("snapshot_parts") == 2

    def test_commits_go_on_in_the_middle_of_a_snapshot(self, place):
        is_halfway, may_finish = threading.Event(), threading.Event()
        parts = frames(0, 3, 3 << 20)

        def slowly():
            yield from parts[:2]
            is_halfway.set()
            assert may_finish.wait(PATIENCE_S)
            yield from parts[2:]

        with place.store() as store, ThreadPoolExecutor(1) as thread:
            store.append(frames(1, 5))
            writing = thread.submit(store.write_snapshot, 5, slowly())
            assert is_halfway.wait(PATIENCE_S)
            store.append(frames(6, 6))
            may_finish.set()
            for frame in frames(7, 50):
                store.append([frame])
            writing.result()
        with place.store() as store:
            assert snapshot_in(store) == (5, 4, parts)
            assert list(store.read_batches(5)) == frames(6, 50)

    async def test_a_restart_finds_the_same_books_and_config(self, place):
        config = Config(queues=[Queue("default", max={"cpu": 7}), Queue("ci")])
        before = await books_after(place.location, "abc", config, data={"argv": ["é", b"\0"]})
        assert len(before[-1]) == 6
        assert await books_in(place.location) == before
        place.compact()
        assert await books_in(place.location) == before

    async def test_a_restart_repeats_neither_an_id_nor_an_ended_ask(self, place):
        ids = []
        for key in "ab":
            async with Scheduler(journal=place.location) as scheduler:
                await work(scheduler, [])
                assert await scheduler.submit([Ask("etl", each, {"cpu": 1}) for each in {"a", key}]) == 1
                await scheduler.settle()
                ids += [each.id for each in await scheduler.allocations()]
                await scheduler.release(ids)
        assert len(set(ids)) == len(ids) == 2

    async def test_a_named_subscriber_goes_on_after_its_last_ack(self, place):
        async with Scheduler(journal=place.location) as scheduler, scheduler.subscribe("launcher") as events:
            await work(scheduler, "ab")
            await anext(events)
            await events.ack(await anext(events))
        place.compact()
        async with Scheduler(journal=place.location) as scheduler, scheduler.subscribe("launcher") as events:
            event = await anext(events)
        assert (type(event), [(each.key, each.index) for each in event.allocations]) == (Granted, [("b", 1), ("b", 2)])

    async def test_compaction_keeps_up_with_busy_callers(self, place):
        async def hold_and_give_back():
            for _ in range(150):
                async with scheduler.acquire({"cpu": 1}):
                    pass

        async with Scheduler(FREQUENT_SNAPSHOTS, journal=place.location) as scheduler:
            await work(scheduler, "ab")
            await asyncio.gather(*(hold_and_give_back() for _ in range(4)))
            before = await books(scheduler)
        with place.store() as store:
            last_seq = codec.recover(store).seq
        assert place.count("batches") < last_seq / 2
        assert await books_in(place.location) == before

    async def test_a_second_writer_in_this_process_is_refused_and_does_no_harm(self, place):
        async with Scheduler(journal=place.location) as scheduler:
            await work(scheduler, "a")
            for _ in range(2):
                assert "open in another scheduler" in await refusal(place.location, JournalLocked)
            await work(scheduler, "b")
            before = await books(scheduler)
        assert await books_in(place.location) == before

    @pytest.mark.parametrize("events", [[["teleport", 1]], [["opened", "e1", "a field of the future"]]])
    async def test_an_event_from_a_newer_version_is_refused(self, place, events):
        await books_after(place.location, "a")
        with place.store() as store:
            seq = codec.recover(store).seq + 1
            store.append([codec.batch_frame(seq, 0, events)])
        message = await refusal(place.location)
        assert f"batch {seq} is not understood" in message
        assert "upgrade" in message

    async def test_a_snapshot_from_a_newer_version_is_refused(self, place):
        class Novelty(Record, tag="novelty"):
            pass

        with place.store() as store:
            store.append(frames(1, 1))
            store.write_snapshot(1, codec.snapshot_frames(1, [msgspec.msgpack.encode(Novelty())]))
        assert "snapshot 1 part 0 is not understood" in await refusal(place.location)


class DurableStore(AnyStore):
    async def test_a_newer_format_is_refused_and_left_alone(self, place):
        before = await books_after(place.location, "a")
        place.set_format(FORMAT_VERSION + 1)
        batches = place.count("batches")
        message = await refusal(place.location)
        assert f"has format {FORMAT_VERSION + 1}, and this yunicore reads {FORMAT_VERSION}; upgrade" in message
        assert place.count("batches") == batches
        place.set_format(FORMAT_VERSION)
        assert await books_in(place.location) == before

    @pytest.mark.parametrize(
        ("damage", "verdict"),
        [
            ("UPDATE {prefix}batches SET payload = substr(payload, 2) WHERE seq = SEQ + 2", "batch NEXT fails its"),
            ("UPDATE {prefix}batches SET checksum = checksum + 1 WHERE seq = SEQ + 2", "batch NEXT fails its"),
            ("DELETE FROM {prefix}batches WHERE seq = SEQ + 2", "batch NEXT is missing"),
            ("DELETE FROM {prefix}batches WHERE seq >= SEQ + 2", "batch"),
            (
                "UPDATE {prefix}batches SET (checksum, payload) ="
                " (SELECT checksum, payload FROM {prefix}batches WHERE seq = SEQ + 1) WHERE seq = SEQ + 2",
                "batch NEXT fails its",
            ),
            ("UPDATE {prefix}snapshot_parts SET payload = substr(payload, 2)", "snapshot SEQ part 0 fails its"),
            ("DELETE FROM {prefix}snapshot_parts WHERE position = 1", "snapshot SEQ part 1 is missing"),
            ("DELETE FROM {prefix}snapshot_parts WHERE position > 2", "snapshot SEQ has 3 of its"),
            ("DELETE FROM {prefix}snapshot_parts", "snapshot SEQ has 0 of its"),
        ],
    )
    async def test_a_changed_or_missing_row_is_refused_with_its_place(self, place, damage, verdict):
        await books_after(place.location, "a")
        seq = place.compact()
        await books_after(place.location, "b")
        place.sql(damage.replace("SEQ", str(seq)))
        expected = verdict.replace("SEQ", str(seq)).replace("NEXT", str(seq + 2))
        assert expected in await refusal(place.location, JournalDamaged)

    async def test_a_writer_in_another_process_keeps_this_one_out_until_it_dies(self, place):
        witness = Witness()
        with Load(witness, place.arguments) as load:
            load.hear("released")
            await refusal(place.location, JournalLocked)
            load.hear("released", 3_000)  # More than the pipe can have held, so it has gone on since.
        await witness.check(place.location)

    @pytest.mark.timeout(0 if "YUNICORE_KILLS" in os.environ else 240)
    async def test_nothing_acknowledged_is_lost_or_doubled_by_sigkill(self, place):
        rounds = int(os.environ.get("YUNICORE_KILLS", 5))
        witness = await kill_again_and_again(place, rounds)
        assert witness.said["released"]
        assert place.count("snapshot_parts")
        print(f"{rounds} kills, {len(witness.grants):,} grants, {len(witness.said['released']):,} releases")
