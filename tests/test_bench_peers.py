"""The Python side of the benchmark peers, with a script in place of a driver."""

import sys

import pytest

from bench import workloads
from bench.peers import PEERS, Peer, PeerFailed, PeerUnavailable

TINY = workloads.uniform(seed=1, size=0.001)


class Script(Peer):
    name = "yarn"

    def __init__(self, source: str) -> None:
        self.source = source

    def build_command(self) -> list[str]:
        return ["no-such-toolchain"]

    def run_command(self) -> list[str]:
        return [sys.executable, "-c", self.source]


def test_a_driver_reads_the_workload_and_its_last_line_is_the_measurement() -> None:
    peer = Script(
        "import json, sys; asks = sum(app['asks'] for app in json.load(open(sys.argv[1]))['apps']); print('noise');"
        "print(json.dumps(dict(grants=asks, wall_s=1, cpu_s=2, peak_mib=3, version='v')))"
    )
    assert peer.run(TINY) == {"grants": 10, "wall_s": 1, "cpu_s": 2, "peak_mib": 3, "version": "v"}


@pytest.mark.parametrize(("source", "cause"), [("raise SystemExit('broke')", "broke$"), ("pass", "no measurement")])
def test_a_failed_driver_is_reported_with_its_cause(source: str, cause: str) -> None:
    with pytest.raises(PeerFailed, match=cause):
        Script(source).run(TINY)


def test_a_slow_driver_is_stopped() -> None:
    with pytest.raises(PeerFailed, match="did not finish"):
        Script("import time; time.sleep(60)").run(TINY, timeout_s=0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="the peers need Linux")
def test_a_missing_toolchain_makes_the_peer_unavailable() -> None:
    with pytest.raises(PeerUnavailable, match="no-such-toolchain was not found"):
        Script("").build()


def test_only_yunikorn_takes_zones_and_user_limits() -> None:
    workload = workloads.constrained(seed=1, size=0.01)
    assert [name for name, peer in PEERS.items() if peer.supports(workload)] == ["yunikorn"]
    with pytest.raises(ValueError, match="does not support"):
        PEERS["yarn"].run(workload)
