import pytest

from tests.journal.places import SqlitePlace


@pytest.fixture
def place(tmp_path):
    return SqlitePlace(tmp_path / "live")
