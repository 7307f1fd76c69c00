import asyncio
import random

import pytest

from tests.interop.postgres.database import until
from tests.interop.postgres.proxy import SYNC, Link
from tests.journal.contract import frames, snapshot_in
from tests.journal.load import Load, Witness
from tests.journal.places import Place, books, books_after, books_in, refusal, work
from yunicore import Scheduler, SchedulerStopped
from yunicore.journal import postgres

FAULTS = [Link.lose_request, Link.lose_answer, Link.delay_request, Link.stall_and_hang_up]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_commit_that_loses_its_connection_is_stored_once(place, proxy, fault):
    with Place(place.journal(proxy)).store() as store:
        store.append(frames(1, 1))
        proxy.strike(fault, frames(3, 3)[0].payload)
        store.append(frames(2, 3))
        store.append(frames(4, 4))
        (link,) = proxy.struck
        link.deliver()
        store.confirm()
        assert list(store.read_batches(0)) == frames(1, 4)
    assert place.count("batches") == 4


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("step", [b"INSERT INTO yunicore_snapshot_parts", b"SET snapshot_seq", b"DELETE FROM"])
def test_a_snapshot_that_loses_its_connection_is_stored_whole(place, proxy, monkeypatch, fault, step):
    monkeypatch.setattr(postgres, "RECONNECT_S", 10)
    with Place(place.journal(proxy)).store() as store:
        store.append(frames(1, 9))
        store.write_snapshot(3, frames(0, 0))
        proxy.strike(fault, step)
        store.write_snapshot(6, frames(0, 1))
        assert snapshot_in(store) == (6, 2, frames(0, 1))
        store.write_snapshot(8, frames(0, 2))
        (link,) = proxy.struck
        link.deliver()
        assert snapshot_in(store) == (8, 3, frames(0, 2))
        assert list(store.read_batches(8)) == frames(9, 9)


async def test_a_writer_under_load_rides_out_connections_that_keep_breaking(place, proxy):
    def now_and_then(request):
        return request.endswith(SYNC) and chance.random() < 0.1 and chance.choice(FAULTS[:2])

    witness, chance = Witness(), random.Random(0)
    with Load(witness, [place.url(proxy), 2]) as load:
        load.hear("open")
        proxy.strike_by(now_and_then)
        while len(proxy.struck) < 30:
            load.hear("released")
    await witness.check(place.location)


async def test_a_writer_under_load_rides_out_a_crash_of_the_server(place, server):
    witness = Witness()
    with Load(witness, place.arguments) as load:
        load.hear("released", 500)
        server.crash()
        server.start()
        load.hear("released", 3_000)
    assert place.head("epoch") == 1
    await witness.check(place.location)


async def test_calls_wait_while_the_database_is_away(place, proxy):
    async with Scheduler(journal=place.journal(proxy)) as scheduler:
        proxy.go_down()
        call = asyncio.create_task(scheduler.add_app("patient"))
        await asyncio.wait([call], timeout=0.3)
        assert not call.done()
        proxy.is_down = False
        assert await call == "root.default"


async def test_a_writer_stops_when_the_database_stays_away(place, proxy, monkeypatch):
    monkeypatch.setattr(postgres, "RECONNECT_S", 0.2)
    async with Scheduler(journal=place.journal(proxy, lease_s=0.2)) as scheduler:
        await work(scheduler, "a")
        before = await books(scheduler)
        proxy.go_down()
        with pytest.raises(SchedulerStopped, match=f"127.0.0.1:{proxy.port}/{place.name} cannot be used"):
            await scheduler.add_app("late")
    assert await books_in(place.location) == before


async def test_closing_resigns_even_if_the_server_has_dropped_the_connection(place):
    with place.store():
        place.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'ada'")
        await until(lambda: not place.sessions("usename = 'ada' AND query NOT LIKE '%beat + 1 WHERE name%'"))
    assert place.head("holder") is None


def test_commits_are_synced_whatever_the_databases_default(place):
    place.sql(f"ALTER DATABASE {place.name} SET synchronous_commit = off")
    with place.store() as store:
        place.sql("ALTER TABLE yunicore_batches ADD synced text DEFAULT current_setting('synchronous_commit')")
        store.append(frames(1, 1))
    assert place.sql("SELECT synced FROM yunicore_batches") == [("on",)]


async def test_a_read_only_database_is_refused_by_name(place):
    await books_after(place.location, "a")
    place.sql(f"ALTER DATABASE {place.name} SET default_transaction_read_only = on")
    assert "read-only transaction" in await refusal(place.location)


async def test_a_role_that_may_not_create_tables_needs_only_to_be_granted_them(place):
    place.sql(f"ALTER DATABASE {place.name} OWNER TO admin; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    assert "permission denied" in await refusal(place.location)
    before = await books_after(place.admin_url, "a")
    place.sql("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO ada")
    place.compact()
    assert await books_in(place.location) == before


async def test_a_commit_that_the_server_refuses_stops_the_writer_and_loses_nothing(place):
    async with Scheduler(journal=place.location) as scheduler:
        await work(scheduler, "a")
        before = await books(scheduler)
        place.sql(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER no_room BEFORE INSERT ON yunicore_batches EXECUTE FUNCTION refuse()"
        )
        with pytest.raises(SchedulerStopped, match="disk_full"):
            await scheduler.add_app("late")
    place.sql("DROP FUNCTION refuse CASCADE")
    assert await books_in(place.location) == before
