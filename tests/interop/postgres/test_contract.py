from tests.journal.contract import DurableStore


class TestPostgres(DurableStore):
    pass
