"""Drivers that run a workload on the real YuniKorn and the real YARN."""

from bench.peers.peer import Measurement, Peer, PeerFailed, PeerUnavailable
from bench.peers.toolchains import Yarn, YuniKorn

__all__ = ["PEERS", "Measurement", "Peer", "PeerFailed", "PeerUnavailable"]

PEERS: dict[str, Peer] = {peer.name: peer for peer in (YuniKorn(), Yarn())}
