import pytest

from tests.engine.harness import RecordedEngine


@pytest.fixture
def start():
    """Makes engines with a node "n" and an application "app". When the test ends, each must pass `check`."""
    engines = []

    def start(config=None, *, node={"cpu": 4}, app=True, policies=None):  # noqa: B006
        engines.append(engine := RecordedEngine(config, policies=policies))
        if node:
            engine.add_node("n", node)
        if app:
            engine.add_app("app", user="ada")
        return engine

    yield start
    for engine in engines:
        engine.check()


@pytest.fixture
def engine(start):
    return start()
