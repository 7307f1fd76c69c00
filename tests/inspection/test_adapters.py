"""Journals whose adapters lay out the books in ways of their own."""

import json

import pytest

from tests.mesos import rig as mesos
from tests.metrics.test_collector import scraper
from tests.yarn import harness as yarn
from yunicore.cli import main
from yunicore.cli.adapters import spellings_of
from yunicore.simulation.readers.journal import read_journal
from yunicore.simulation.workload import Tasks


async def test_a_restated_count_keeps_its_wait_and_a_masters_allowance_is_no_work(journal, inspect):
    async with yarn.Site(yarn.HALVES, journal=journal) as site:
        scrape = scraper(site.rm)
        await site.node("n1")
        master = await site.app("a", master=yarn.gib(1))
        await master.allocate(yarn.ask(2, 1))
        await site.clock.advance(20)
        await master.run(yarn.ask(2, 5))
        await site.clock.advance(16)
        found = scrape()
    assert [found[name][("root.a",)] for name in ("grants_total", "wait_seconds_sum")] == [4, 60]
    assert found["nodes"] == {(): 1}
    answer = inspect(journal)
    assert [node["id"] for node in answer["nodes"]] == ["default/n1"]
    assert [(each["queue"], each["pending"], each["reason"]) for each in answer["waiting"]] == [
        ("root.a", 2, "no_room")
    ]
    hours = inspect(journal, "hours")["hours"]["by_queue"]
    assert hours == {"root.a": pytest.approx({"memory-mb": (1024 * 36 + 6144 * 16) / 3600, "vcores": 84 / 3600})}
    assert [(job.submit_s, job.tasks) for job in read_journal(journal).jobs] == [
        (0, (Tasks({"cpu": 1, "memory": 1 << 30}, 36),)),
        (0, (Tasks({"cpu": 1, "memory": 2 << 30}, 16, 5),)),
    ]


async def test_an_offer_is_shown_but_is_no_work(journal, inspect):
    async with mesos.rig("cpus:4;mem:1024", journal=journal) as rig:
        scrape = scraper(rig.mesos)
        client = await rig.join("fw", "eng/ml")
        await rig.tick()
        await client.accept(client.offer(), mesos.launch("t", "cpus:1.5;mem:100"))
        await rig.tick(36)
        assert scrape()["grants_total"] == {("eng/ml",): 1}
    assert [(queue["path"], queue["parent"]) for queue in inspect(journal)["queues"]] == [
        ("eng", None),
        ("eng/ml", "eng"),
    ]
    live = [(each["state"], each["resources"]["cpus"]) for each in inspect(journal, "allocations")["allocations"]]
    assert live == [("running", 1.5), ("offered", 2.5)]
    told = [entry["what"] for entry in inspect(journal, "ask", "fw")["story"]["entries"]]
    assert told[:4] == ["offered", "ended", "granted", "offered"]
    assert inspect(journal, "hours")["hours"]["by_user"] == {"ada": pytest.approx({"cpus": 0.015, "mem": 1})}
    assert [job.tasks for job in read_journal(journal).jobs] == [(Tasks({"cpu": 1.5, "memory": 100 << 20}, 36),)]


async def test_a_disk_of_mesos_is_in_megabytes(journal, inspect, capsys, monkeypatch):
    async with mesos.rig("cpus:4;mem:1024;disk:20480", journal=journal) as rig:
        client = await rig.join("fw", "eng")
        await rig.tick()
        await client.accept(client.offer(), mesos.launch("t", "cpus:1;mem:100;disk:2048"))
        await rig.tick(36)
    assert "20480 disk" in inspect.text(journal, "nodes")
    assert "2048 disk" in inspect.text(journal, "ask", "fw")
    assert "disk hours" in (text := inspect.text(journal, "hours")) and "20.48" in text
    monkeypatch.undo()  # `inspect` hides the installed adapters, and the unit is the adapter's to state.
    workload = read_journal(journal, spellings_of)
    assert (workload.nodes[0].resources["disk"], workload.jobs[0].tasks[0].resources["disk"]) == (20 << 30, 2 << 30)
    assert main(["simulate", str(journal), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["capacity"]["disk"] == 20 << 30
