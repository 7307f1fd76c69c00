import logging

import pytest

from tests.interop.postgres.database import PASSWORD
from tests.journal.places import all_that_shows, books_in
from yunicore import JournalError, Scheduler, SchedulerStopped, YunicoreError
from yunicore.journal import postgres

SECRET = PASSWORD.split()[0]


@pytest.fixture(autouse=True)
def no_password_in_the_log(caplog):
    for name in (None, "psycopg"):
        caplog.set_level(logging.DEBUG, name)
    yield
    assert SECRET not in "".join(map(logging.Formatter().format, caplog.get_records("call")))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://ada:{secret}@{address}/{database}", "password authentication failed"),
        ("postgres://{address}/{database}?user=ada&password={secret}", "password authentication failed"),
        ("postgresql://nobody:{secret}@{address}/{database}", "password authentication failed"),
        ("postgresql://ada:{secret}%20%40%2F%3F@{address}/absent", '"absent" does not exist'),
        ("postgresql://ada:{secret}@{address}/{database}?sslmode=require", "SSL"),
        ("postgresql://ada:{secret}@{address}/{database}?sslmode=sometimes", "sslmode"),
        ("postgresql://ada:{secret}@{address}/{database}?connect_timeout=soon", "connect_timeout"),
    ],
)
async def test_a_refused_connection_names_its_cause_and_not_the_password(server, place, url, cause):
    url = url.format(secret=SECRET, address=f"127.0.0.1:{server.port}", database=place.name)
    with pytest.raises(JournalError, match=cause) as caught:
        await books_in(url)
    assert SECRET not in all_that_shows(caught.value)


async def test_a_scheduler_that_runs_and_then_fails_shows_no_password(place, proxy, monkeypatch, caplog):
    monkeypatch.setattr(postgres, "RECONNECT_S", 0.1)
    async with Scheduler(journal=place.url(proxy)) as scheduler:
        with pytest.raises(YunicoreError) as locked:
            await books_in(place.url())
        proxy.go_down()
        with pytest.raises(SchedulerStopped) as stopped:
            await scheduler.add_app("late")
    assert "the scheduler has stopped" in caplog.text
    shown = [all_that_shows(locked.value), all_that_shows(stopped.value), vars(scheduler), vars(scheduler._store)]
    assert SECRET not in str(shown)
