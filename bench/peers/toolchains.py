"""How each peer's driver is built and started."""

import os
from pathlib import Path

from bench.peers.peer import Peer
from bench.workloads import Workload

BUILD = Path(__file__).resolve().parents[1] / ".build"


class YuniKorn(Peer):
    name = "yunikorn"

    def build_command(self) -> list[str]:
        return ["go", "build", "-buildvcs=false", "-o", str(BUILD / self.name), "."]

    def run_command(self) -> list[str]:
        return [str(BUILD / self.name)]


class Yarn(Peer):
    name = "yarn"

    def supports(self, workload: Workload) -> bool:
        zoned = any(app.zone is not None for app in workload.apps)
        return not zoned and all(leaf.user_max_cpu is None for leaf in workload.leaves)

    def build_command(self) -> list[str]:
        return ["mvn", "--quiet", "--batch-mode", "compiler:compile", "dependency:build-classpath"]

    def run_command(self) -> list[str]:
        folder = BUILD / self.name
        classpath = os.pathsep.join([str(folder / "classes"), (folder / "classpath").read_text().strip()])
        return ["java", "-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-cp", classpath, "Main"]
