"""The server against a client built on the published Go module. Every field that gRPC carries crosses once."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.yunikorn_edge.manager import CONFIG
from tests.yunikorn_edge.server import running_server

CORE = {"resources": {"vcore": {"value": "1000"}}}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if shutil.which("go") is None:
        pytest.skip("needs Go")
    path = tmp_path_factory.mktemp("go") / "client"
    subprocess.run(
        ["go", "build", "-buildvcs=false", "-o", path, "."], cwd=Path(__file__).parent / "client", check=True
    )
    return path


class Client:
    def __init__(self, process, url):
        self._process, self._url, self._items = process, url, []

    def send(self, call, **message):
        print(json.dumps({"call": call, "message": {"rmID": "rm", **message}}), file=self._process.stdin, flush=True)

    def expect(self, call, field):
        """The next item in that field of a response, or with "status" the code that ended the call."""
        while not (found := [item for item in self._items if item[:2] == (call, field)]):
            line = json.loads(self._process.stdout.readline())
            fields = line.get("message") or {"status": [line.get("status", "OK")]}
            self._items += [(line["call"], name, item) for name, items in fields.items() for item in items]
        self._items.remove(found[0])
        return found[0][2]

    def get(self, path):
        return httpx.get(f"{self._url}/ws/v1{path}", trust_env=False).raise_for_status().json()


@pytest.fixture
def client(program):
    with (
        running_server() as (_, address, url),
        subprocess.Popen([program, address], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
    ):
        client = Client(process, url)
        details = {"version": "1", "policyGroup": "queues", "buildInfo": {"by": "go"}, "extraConfig": {"a": "b"}}
        client.send("RegisterResourceManager", config=CONFIG, **details)
        assert client.expect("RegisterResourceManager", "status") == "OK"
        yield client


def add_node(client):
    capacity = {"resources": {"vcore": {"value": "4000"}, "memory": {"value": str(2**40)}}}
    node = {"nodeID": "n1", "action": "CREATE", "attributes": {"si/rackname": "r"}, "schedulableResource": capacity}
    client.send("UpdateNode", nodes=[node])


def add_app(client, app, **fields):
    ugi = {"user": "ann", "groups": ["dev", "ops"]}
    new = {"applicationID": app, "queueName": "root.lab", "partitionName": "default", "ugi": ugi, **fields}
    client.send("UpdateApplication", new=[new])


@pytest.fixture
def ready(client):
    add_node(client)
    assert client.expect("UpdateNode", "accepted") == {"nodeID": "n1"}
    add_app(client, "app")
    assert client.expect("UpdateApplication", "accepted") == {"applicationID": "app"}
    return client


def test_the_life_of_an_allocation(ready):
    ask = {
        "allocationKey": "k",
        "applicationID": "app",
        "partitionName": "default",
        "resourcePerAlloc": CORE,
        "priority": -5,
        "originator": True,
        "preemptionPolicy": {"allowPreemptOther": True},
    }
    ready.send("UpdateAllocation", allocations=[{**ask, "allocationTags": {"tag": "välue"}}])
    assert ready.expect("UpdateAllocation", "new") == {**ask, "nodeID": "n1", "partitionName": "[rm]default"}
    update = ready.expect("UpdateApplication", "updated")
    assert (update["applicationID"], update["state"]) == ("app", "Accepted")
    assert int(update["stateTransitionTimestamp"]) > 10**18 and update["message"]

    node, app = ready.get("/partition/default/node/n1"), ready.get("/partition/default/application/app")
    assert (node["rackName"], node["available"]) == ("r", {"vcore": 3000, "memory": 2**40})
    assert (app["user"], app["groups"], app["allocations"][0]["allocationTags"]) == (
        "ann",
        ["dev", "ops"],
        {"tag": "välue"},
    )
    assert ready.get("/clusters")[0]["rmBuildInformation"] == [{"by": "go", "rmId": "rm"}]

    ready.send("UpdateApplication", remove=[{"applicationID": "app", "partitionName": "default"}])
    release = ready.expect("UpdateAllocation", "released")
    assert release.pop("message")
    assert release == {
        "partitionName": "[rm]default",
        "applicationID": "app",
        "allocationKey": "k",
        "terminationType": "STOPPED_BY_RM",
    }


def test_a_placeholder_is_replaced_once_its_release_is_confirmed(ready):
    add_app(ready, "gang", placeholderAsk=CORE)
    assert ready.expect("UpdateApplication", "accepted") == {"applicationID": "gang"}
    member = {"applicationID": "gang", "resourcePerAlloc": CORE, "taskGroupName": "workers"}
    ready.send("UpdateAllocation", allocations=[{**member, "allocationKey": "ph", "placeholder": True}])
    assert ready.expect("UpdateAllocation", "new")["placeholder"] is True
    ready.send("UpdateAllocation", allocations=[{**member, "allocationKey": "real"}])
    release = ready.expect("UpdateAllocation", "released")
    assert (release["allocationKey"], release["terminationType"]) == ("ph", "PLACEHOLDER_REPLACED")
    ready.send("UpdateAllocation", releases={"allocationsToRelease": [release]})
    real = ready.expect("UpdateAllocation", "new")
    assert (real["allocationKey"], real["taskGroupName"]) == ("real", "workers")


def test_a_hard_gang_fails_when_its_time_is_up(ready):
    two_cores = {"resources": {"vcore": {"value": "2000"}}}
    add_app(ready, "gang", placeholderAsk=two_cores, gangSchedulingStyle="Hard", executionTimeoutMilliSeconds="50")
    assert ready.expect("UpdateApplication", "accepted") == {"applicationID": "gang"}
    placeholder = {"applicationID": "gang", "allocationKey": "ph", "taskGroupName": "g", "placeholder": True}
    ready.send("UpdateAllocation", allocations=[{**placeholder, "resourcePerAlloc": CORE}])
    assert ready.expect("UpdateAllocation", "released")["terminationType"] == "TIMEOUT"
    assert [ready.expect("UpdateApplication", "updated")["state"] for _ in range(2)] == ["Accepted", "Failing"]


def test_rejections_name_the_item_and_the_reason(ready):
    add_node(ready)
    add_app(ready, "lost", queueName="root.none")
    ready.send(
        "UpdateAllocation", allocations=[{"allocationKey": "k", "applicationID": "none", "resourcePerAlloc": CORE}]
    )
    for call, field, names in [
        ("UpdateNode", "rejected", {"nodeID": "n1"}),
        ("UpdateApplication", "rejected", {"applicationID": "lost"}),
        ("UpdateAllocation", "rejectedAllocations", {"allocationKey": "k", "applicationID": "none"}),
    ]:
        rejection = ready.expect(call, field)
        assert rejection.pop("reason") and rejection == names


def test_an_application_tag_sets_the_quota_of_a_created_queue(client):
    client.send("RegisterResourceManager")
    assert client.expect("RegisterResourceManager", "status") == "OK"
    add_app(client, "app", tags={"namespace": "team", "namespace.resourcemaxapps": "7"})
    client.expect("UpdateApplication", "accepted")
    assert client.get("/partition/default/queue/root.team")["maxRunningApps"] == 7


def test_a_refused_call_has_a_status_and_the_next_one_works(client):
    client.send("RegisterResourceManager", config="partitions: 1")
    assert client.expect("RegisterResourceManager", "status") == "InvalidArgument"
    client.send("UpdateNode", rmID="other")
    assert client.expect("UpdateNode", "status") == "FailedPrecondition"
    client.send("UpdateNode", nodes=[{"nodeID": "n" * (5 << 20)}])
    assert client.expect("UpdateNode", "status") == "ResourceExhausted"
    add_node(client)
    assert client.expect("UpdateNode", "accepted") == {"nodeID": "n1"}
