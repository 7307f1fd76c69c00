"""One test's database, owned by a role without privileges."""

import asyncio
import time
from urllib.parse import quote

import psycopg

from tests.journal.places import Place
from yunicore import PostgresJournal

PASSWORD = "hunter2 @/?"
# Long enough that a busy machine never passes for a dead writer.
LONG_LEASE_S = 60
PATIENCE_S = 60


def run_sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


class Database(Place):
    def __init__(self, server, name):
        self.name, self._port = name, server.port
        self.admin_url = f"{server.url.rpartition('/')[0]}/{name}"
        super().__init__(self.journal())
        self.arguments = [self.url(), 2]

    def url(self, via=None):
        port = self._port if via is None else via.port
        return f"postgresql://ada:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/{self.name}?sslmode=disable"

    def journal(self, via=None, lease_s=LONG_LEASE_S, **options):
        return PostgresJournal(self.url(via), lease_s=lease_s, **options)

    def sql(self, statement):
        return run_sql(self.admin_url, statement.format(prefix="yunicore_"))

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM yunicore_{table}")[0][0]

    def head(self, column):
        ((value,),) = self.sql(f"SELECT {column} FROM yunicore_partitions")
        return value

    def sessions(self, condition):
        return self.sql(f"SELECT pid FROM pg_stat_activity WHERE datname = '{self.name}' AND {condition}")

    def has_stalled_transaction(self):
        return self.sessions("backend_xid IS NOT NULL AND wait_event = 'ClientRead'")

    def let_the_lease_lapse(self):
        self.sql("UPDATE yunicore_partitions SET holder = NULL")

    def set_format(self, version):
        self.sql(f"UPDATE yunicore_partitions SET format = {version}")

    def for_inspection(self):
        return self.location


async def until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s, "it never came true"
        await asyncio.sleep(0.01)
