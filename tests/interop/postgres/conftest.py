import contextlib
import os
import secrets

import pytest

from bench.postgres_server import NoPostgres, running_postgres
from tests.interop.postgres.database import PASSWORD, Database, run_sql
from tests.interop.postgres.proxy import Proxy


@pytest.fixture(scope="package")
def server():
    is_required = bool(os.environ.get("YUNICORE_INSTALL_POSTGRES"))
    with contextlib.ExitStack() as stack:
        environment = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.startswith("PG")]:
            environment.delenv(name)  # libpq would follow these to some other server.
        try:
            # No test cuts the power, and what a crashed server has written outlives it without a sync.
            server = stack.enter_context(running_postgres("--fsync=off", may_install=is_required))
        except NoPostgres as error:
            (pytest.fail if is_required else pytest.skip)(str(error))
        run_sql(server.url, f"CREATE ROLE ada LOGIN PASSWORD '{PASSWORD}'")
        yield server


@pytest.fixture
def place(server):
    name = f"test_{secrets.token_hex(4)}"
    run_sql(server.url, f"CREATE DATABASE {name} OWNER ada")
    yield Database(server, name)
    run_sql(server.url, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def proxy(server):
    with contextlib.closing(Proxy(server.port)) as proxy:
        yield proxy
