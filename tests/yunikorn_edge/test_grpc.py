from contextlib import asynccontextmanager

import pytest
from grpc import StatusCode
from grpc.aio import AioRpcError
from msgspec.structs import replace

from tests.yunikorn_edge.manager import REGISTER, add_app, add_node, ask, connect, new_keys
from yunicore import MemoryJournal, YunicoreError
from yunicore_yunikorn import YuniKorn, serve_grpc
from yunicore_yunikorn import messages as si
from yunicore_yunikorn.rpc import outbox
from yunicore_yunikorn.rpc.codec import encode


@asynccontextmanager
async def served(journal=None):
    async with YuniKorn(journal=journal) as scheduler, serve_grpc(scheduler, port=0) as address, connect(address) as rm:
        yield scheduler, rm
        await scheduler.audit()


async def status_of(call):
    with pytest.raises(AioRpcError) as failure:
        await call
    return failure.value.code()


async def test_an_allocation_arrives_on_the_open_stream_when_room_appears():
    async with served() as (_, rm):
        await rm.register()
        assert (await rm.exchange("UpdateApplication", add_app()))[0].accepted == [si.AcceptedApplication("app")]
        allocations = rm.open("UpdateAllocation")
        await allocations.write(ask("a"))
        assert await rm.exchange("UpdateNode", add_node()) == [si.NodeResponse(accepted=[si.AcceptedNode("n1")])]
        (new,) = (await allocations.read()).new
        assert (new.allocation_key, new.node_id, new.resource_per_alloc) == ("a", "n1", {"vcore": 1000})


async def test_responses_wait_for_the_next_stream_and_come_once():
    async with served() as (_, rm):
        await rm.register()
        await rm.exchange("UpdateApplication", add_app())
        assert await rm.exchange("UpdateAllocation", ask("a", "b")) == []
        await rm.exchange("UpdateNode", add_node())
        assert new_keys(await rm.exchange("UpdateAllocation")) == ["a", "b"]
        assert await rm.exchange("UpdateAllocation") == []


async def test_the_newest_stream_gets_the_responses_and_the_older_one_takes_over_again():
    async with served() as (_, rm):
        await rm.set_up()
        older = rm.open("UpdateAllocation")
        await older.write(ask("a"))
        assert new_keys([await older.read()]) == ["a"]
        assert new_keys(await rm.exchange("UpdateAllocation", ask("b"))) == ["b"]
        await older.write(ask("c"))
        assert new_keys([await older.read()]) == ["c"]


async def test_a_new_registration_drops_waiting_responses_and_a_refused_one_does_not():
    async with served() as (_, rm):
        await rm.set_up()
        await rm.exchange("UpdateAllocation", ask("a"))
        assert await status_of(rm.register(replace(REGISTER, config="a: ["))) == StatusCode.INVALID_ARGUMENT
        updates = [update for response in await rm.exchange("UpdateApplication") for update in response.updated]
        assert [update.state for update in updates] == ["Accepted", "Running"]

        await rm.exchange("UpdateAllocation", ask("b", vcore=2500))
        await rm.exchange(
            "UpdateApplication", si.ApplicationRequest(remove=[si.RemoveApplicationRequest("app")], rm_id="rm")
        )
        await rm.register()
        assert await rm.exchange("UpdateAllocation") == []


async def test_responses_that_nobody_reads_are_bounded_and_their_loss_is_told(monkeypatch):
    async with served() as (_, rm):
        await rm.register()
        await rm.exchange("UpdateApplication", add_app())
        await rm.exchange("UpdateAllocation", ask(*map(str, range(100)), vcore=1))
        monkeypatch.setattr(outbox, "BACKLOG_BYTES_MAX", 1_000)
        await rm.exchange("UpdateNode", add_node())
        assert await status_of(rm.exchange("UpdateAllocation")) == StatusCode.DATA_LOSS


@pytest.mark.parametrize(
    ("method", "content", "status"),
    [
        ("UpdateNode", b"\xff\xff\xff", StatusCode.INVALID_ARGUMENT),
        ("UpdateNode", encode(add_node("n2"))[:-1], StatusCode.INVALID_ARGUMENT),
        ("UpdateNode", encode(add_node("n2")).replace(b"n2", b"n\xff"), StatusCode.INVALID_ARGUMENT),
        ("UpdateNode", add_node("n2", rm_id="other"), StatusCode.FAILED_PRECONDITION),
        ("UpdateNode", add_node("n" * (5 << 20)), StatusCode.RESOURCE_EXHAUSTED),
        ("UpdateApplication", b"\x0a\x7f", StatusCode.INVALID_ARGUMENT),
        ("UpdateAllocation", encode(ask("b")) + b"\x22\x00" * 300_000, StatusCode.RESOURCE_EXHAUSTED),
        ("UpdateQueue", b"", StatusCode.UNIMPLEMENTED),
        (None, replace(REGISTER, extra_config={"a": "b" * (2 << 20)}), StatusCode.INVALID_ARGUMENT),
        (None, b"\x0a", StatusCode.INVALID_ARGUMENT),
        (None, replace(REGISTER, rm_id="other"), StatusCode.ALREADY_EXISTS),
        (
            None,
            replace(REGISTER, config="".join(f"é{'é' * 70}{n}: 1\n" for n in range(200))),
            StatusCode.INVALID_ARGUMENT,
        ),
        (None, replace(REGISTER, config="#" * (5 << 20)), StatusCode.RESOURCE_EXHAUSTED),
    ],
    ids=lambda value: getattr(value, "name", value if isinstance(value, str) else ""),
)
async def test_a_bad_request_ends_its_call_and_changes_nothing(method, content, status):
    async with served() as (scheduler, rm):
        await rm.set_up()
        other = rm.open("UpdateAllocation")
        await other.write(ask("a"))
        await other.read()
        before = await scheduler.nodes("default"), await scheduler.applications("default")

        assert await status_of(rm.exchange(method, content) if method else rm.register(content)) == status
        assert (await scheduler.nodes("default"), await scheduler.applications("default")) == before
        await other.write(ask("c"))
        assert new_keys([await other.read()]) == ["c"]


async def test_a_bad_item_is_rejected_in_the_response():
    async with served() as (_, rm):
        await rm.set_up()
        responses = await rm.exchange("UpdateAllocation", ask("a", vcore=-1), ask("b"))
        assert [item.allocation_key for response in responses for item in response.rejected_allocations] == ["a"]
        assert new_keys(responses) == ["b"]


async def test_a_request_needs_a_registration():
    async with served() as (_, rm):
        assert await status_of(rm.exchange("UpdateNode", add_node())) == StatusCode.FAILED_PRECONDITION


@pytest.mark.parametrize("registers_again", [False, True])
async def test_after_a_restart_on_a_journal_the_manager_goes_on_where_it_was(registers_again):
    journal = MemoryJournal()
    async with served(journal) as (_, rm):
        await rm.set_up()
        assert new_keys(await rm.exchange("UpdateAllocation", ask("a", "b"))) == ["a", "b"]
    async with served(journal) as (_, rm):
        await rm.exchange("UpdateNode")
        if registers_again:
            await rm.register()
        assert new_keys(await rm.exchange("UpdateAllocation", ask("c", "over the max"))) == ["c"]


async def test_shutting_down_ends_open_streams():
    async with YuniKorn() as scheduler:
        server = serve_grpc(scheduler, port=0)
        async with connect(await server.__aenter__()) as rm:
            await rm.register()
            nodes = rm.open("UpdateNode")
            await nodes.write(add_node())
            await nodes.read()
            await server.__aexit__(None, None, None)
            assert (await nodes.code(), await nodes.details()) == (
                StatusCode.UNAVAILABLE,
                "the server is shutting down",
            )


async def test_a_port_is_not_shared():
    async with YuniKorn() as scheduler, serve_grpc(scheduler, port=0) as address:
        with pytest.raises(YunicoreError, match=f"cannot listen on {address}: .*in use"):
            async with serve_grpc(scheduler, port=int(address.rpartition(":")[2])):
                pass
