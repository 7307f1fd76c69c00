"""How amounts are written, stored and read back."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tests.engine.harness import ids
from yunicore import Ask, Config, ConfigError, InvalidInput, LimitExceeded, NotFound, Resource

KINDS = Config(resources=[Resource("license"), Resource("fpga", "device")])


@pytest.mark.parametrize(
    ("name", "written", "read"),
    [
        ("cpu", 2, 2),
        ("cpu", 0.5, 0.5),
        ("cpu", "500m", 0.5),
        ("cpu", " 1.5 ", 1.5),
        ("cpu", 0.1 + 0.2, 0.3),
        ("cpu", 1.001, 1.001),
        ("cpu", Decimal("0.25"), 0.25),
        ("cpu", Fraction(1, 4), 0.25),
        ("cpu", np.int32(3), 3),
        ("cpu", np.float32(0.1), 0.1),
        ("gpu", "250m", 0.25),
        ("memory", "4Gi", 4 << 30),
        ("memory", "1.5 GiB", 3 << 29),
        ("memory", "4G", 4 * 10**9),
        ("memory", "0.1Ki", 103),
        ("memory", 8e9, 8 * 10**9),
        ("disk", 2**53 + 1, 2**53 + 1),
        ("disk", str(2**62 - 1), 2**62 - 1),
        ("license", "2k", 2_000),
    ],
)
def test_a_quantity_reads_back_in_cores_devices_and_bytes(start, name, written, read):
    engine = start(KINDS)
    engine.submit([Ask("app", "k", {name: written})])
    assert engine.asks()[0].resources == {name: read}


@pytest.mark.parametrize(
    ("name", "written", "cause"),
    [
        ("cpu", -1, "cannot be negative"),
        ("cpu", "-500m", "cannot be negative"),
        ("cpu", float("nan"), "finite"),
        ("cpu", float("inf"), "finite"),
        ("cpu", Decimal("sNaN"), "finite"),
        ("cpu", 2**62 // 1_000 + 1, "too large"),
        ("cpu", 1e300, "too large"),
        ("cpu", 0.0001, "smallest amount is 0.001"),
        ("cpu", 0, "more than zero"),
        ("cpu", True, "not a quantity"),
        ("cpu", "1,5", "not a quantity"),
        ("cpu", "2GB", "not a quantity"),
        ("memory", "4Ei", "too large"),
        ("memory", "512m", "'512Mi'"),
        ("memory", 1.5, "whole number of bytes"),
        ("license", 0.5, "whole number of license"),
        ("gpu", 1.5, "whole devices, or for a fraction of one"),
        ("gpu:A100", 1, "the label 'gpu.model'"),
    ],
)
def test_a_bad_quantity_is_refused_with_its_field_and_cause(start, name, written, cause):
    engine = start(KINDS)
    with engine.refusing(InvalidInput, "asks[0].resources", name, cause):
        engine.submit([Ask("app", "k", {name: written})])


@pytest.mark.parametrize(
    ("written", "nearest"), [("cpus", "cpu"), ("GPU", "gpu"), ("mem", "memory"), ("licence", "license")]
)
def test_an_unknown_resource_is_reported_with_the_nearest_known_one(start, written, nearest):
    engine = start(KINDS)
    for call in (lambda: engine.submit([Ask("app", "k", {written: 1})]), lambda: engine.add_node("m", {written: 1})):
        with engine.refusing(NotFound, f"unknown resource {written!r}", f"did you mean {nearest!r}"):
            call()


def test_a_kind_can_be_declared_by_a_reload_and_keeps_its_unit_for_good(engine):
    ask = Ask("app", "k", {"fpga": 1})
    with engine.refusing(NotFound, "declare other kinds"):
        engine.submit([ask])
    engine.configure(KINDS)
    engine.add_node("m", {"fpga": ["left"]})
    engine.submit([ask])
    engine.configure(Config())
    assert [each.devices for each in engine.grant()] == [{"fpga": ("left",)}]
    with engine.refusing(ConfigError, "resources[0]", "already has the unit 'device'"):
        engine.configure(Config(resources=[Resource("fpga", "count")]))


def test_fractions_add_up_exactly(start):
    engine = start(node={"cpu": 100})
    engine.submit([Ask("app", "k", {"cpu": 0.1}, count=1_001)])
    granted = engine.grant()
    assert (len(granted), engine.usage()) == (1_000, {"cpu": 100})
    engine.release(ids(granted))
    assert engine.usage() == {}


def test_the_largest_amounts_are_granted_without_spilling_into_another_kind(start):
    engine = start(node={"memory": 2**62 - 1, "gpu": 1})
    engine.submit([Ask("app", "k", {"memory": 2**61}, count=10**9), Ask("app", "rest", {"memory": 2**61 - 1})])
    assert len(engine.grant()) == 2
    assert engine.usage() == {"memory": 2**62 - 1}
    with engine.refusing(LimitExceeded, "the cluster would have more than", "memory"):
        engine.add_node("m", {"memory": 1})
    engine.update_node("n", {})
    with engine.refusing(LimitExceeded, "the cluster would have more than"):
        engine.add_node("m", {"memory": 1})
