"""Tests of the stores. Those that need PostgreSQL are in `tests/interop`, and share these modules:

contract.py  what every store must do
places.py    where a test keeps its journal, and a little work to put in it
load.py      a writer under load in another process, and a witness of what it acknowledged
"""

import pytest

pytest.register_assert_rewrite("tests.journal.contract", "tests.journal.load", "tests.journal.places")
