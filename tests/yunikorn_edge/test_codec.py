"""The protobuf form of messages. tests/interop checks the field numbers against the published protocol."""

import random

import pytest

from yunicore import InvalidInput, LimitExceeded
from yunicore_yunikorn import messages as si
from yunicore_yunikorn.rpc.codec import LIST_ITEMS_MAX, decode, encode, encode_in_parts

ALLOCATION = si.Allocation(
    "kéy",
    "app",
    {"vcore": 2**63 - 1, "none": 0},
    "n",
    "p",
    "g",
    True,
    True,
    si.PreemptionPolicy(True),
    -(2**31),
    {"a": ""},
)
RELEASE = si.AllocationRelease("p", "app", si.TerminationType.TIMEOUT, "why", "key")
REQUEST = si.AllocationRequest([ALLOCATION, si.Allocation()], si.AllocationReleasesRequest([RELEASE]), "rm")


def test_a_message_survives_the_wire():
    assert decode(encode(REQUEST), si.AllocationRequest) == REQUEST


def test_an_absent_capacity_differs_from_an_empty_one():
    assert decode(b"", si.NodeInfo).schedulable_resource is None
    assert decode(b"\x22\x00", si.NodeInfo).schedulable_resource == {}


def test_what_a_later_version_adds_is_skipped():
    action_99, field_15 = b"\x10\x63", b"\x7a\x01x"
    assert decode(b"\x0a\x01n" + action_99 + field_15, si.NodeInfo) == si.NodeInfo("n")


def test_damaged_bytes_give_a_message_or_a_typed_error():
    chance, refused = random.Random(1), 0
    for _ in range(2_000):
        content = bytearray(encode(REQUEST))
        content[chance.randrange(len(content))] = chance.randrange(256)
        try:
            assert isinstance(decode(bytes(content), si.AllocationRequest), si.AllocationRequest)
        except InvalidInput:
            refused += 1
    assert 0 < refused < 2_000


def test_a_flood_of_empty_items_is_refused():
    with pytest.raises(LimitExceeded):
        decode(b"\x22\x00" * (LIST_ITEMS_MAX + 1), si.AllocationRequest)


@pytest.mark.parametrize(("count", "key_chars"), [(5_000, 1), (30, 200_000)])
def test_a_large_response_goes_in_parts_that_keep_its_order(count, key_chars):
    response = si.AllocationResponse([si.Allocation(f"{n:{key_chars}}") for n in range(count)], [RELEASE] * 3)
    parts = list(encode_in_parts(response))
    assert len(parts) > 1 and max(map(len, parts)) <= 1 << 20
    assert decode(b"".join(parts), si.AllocationResponse) == response
