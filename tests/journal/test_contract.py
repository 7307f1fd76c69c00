import pytest

from tests.journal.contract import AnyStore, DurableStore
from tests.journal.load import Load, Witness
from tests.journal.places import MemoryPlace


class TestMemory(AnyStore):
    @pytest.fixture
    def place(self):
        return MemoryPlace()


class TestSqlite(DurableStore):
    pass


async def test_the_witness_notices_a_journal_that_has_gone_back(place):
    witness = Witness()
    with Load(witness, place.arguments) as load:
        load.hear("released")
    earlier = place.files()
    with Load(witness, place.arguments) as load:
        load.hear("submitted")
    place.lay_out(earlier)
    with pytest.raises(AssertionError, match="lost"):
        await witness.check(place.location)
