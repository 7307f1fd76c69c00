"""The packing experiment: on a tiny invented trace, and on Alibaba's where it is present."""

import json
from collections import Counter

import pytest

from bench import alibaba, packing
from bench.alibaba import Node, Pod

NODE_FILE = "openb_node_list_gpu_node.csv"
POD_FILE = "openb_pod_list_default.csv"
POD_HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"
NODES = [Node("a", 16_000, 1_024, 2, "T4"), Node("b", 16_000, 1_024, 8, "V100")]

needs_trace = pytest.mark.skipif(
    not alibaba.DEFAULT_FOLDER.is_dir(), reason="the trace is not in ../shared/public/traces/alibaba-gpu-2023"
)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / NODE_FILE).write_text("sn,cpu_milli,memory_mib,gpu,model\nb,16000,1024,8,V100\na,16000,1024,2,T4\n")
    (tmp_path / POD_FILE).write_text(POD_HEADER + "p,100,1,1,600,\n")
    return tmp_path


def test_the_files_are_read(folder):
    (folder / POD_FILE).write_text(POD_HEADER + "p,100,1,1,600,\nq,200,2,4,1000,V100|T4|V100\n")
    assert alibaba.read_nodes(folder) == NODES
    assert alibaba.read_pods("default", folder) == [Pod(100, 1, 1, 600), Pod(200, 2, 4, 1_000, ("T4", "V100"))]


def test_a_short_list_is_shuffled_and_topped_up_to_130_percent():
    pods = [Pod(number, 1, 1, 500) for number in range(10)]
    sequence = alibaba.arrivals(pods, NODES, seed=1)
    assert len(sequence) == 26
    assert sequence[:10] != pods and Counter(sequence[:10]) == Counter(pods)
    assert alibaba.arrivals(pods, NODES, seed=1) == sequence != alibaba.arrivals(pods, NODES, seed=2)


def test_a_long_list_is_thinned_to_130_percent():
    sequence = alibaba.arrivals([Pod(number, 1, 2, 1_000) for number in range(50)], NODES, seed=1)
    assert len(set(sequence)) == len(sequence) == 6


@pytest.mark.parametrize("order", packing.PUBLISHED)
@pytest.mark.parametrize(
    ("pods", "percent"),
    [
        pytest.param([Pod(1, 1, 1, 600)] * 20, 60, id="one fraction fits a device"),
        pytest.param([Pod(8_000, 1, 1, 1_000)] * 13, 40, id="cpu runs out"),
        pytest.param([Pod(1, 1_024, 1, 1_000)] * 13, 20, id="memory runs out"),
        pytest.param([Pod(1, 1, 1, 1_000, ("T4",))] * 13, 20, id="one model"),
        pytest.param([Pod(1, 1, 8, 1_000)] * 2 + [Pod(1, 1, 1, 1_000)], 90, id="a dropped pod blocks nobody"),
        pytest.param([Pod(1, 1, 16, 1_000)], 0, id="nothing fits"),
    ],
)
def test_the_figure_is_the_share_of_gpus_granted(order, pods, percent):
    assert packing.allocated_percent(NODES, pods, order) == pytest.approx(percent)


def test_the_command_prints_a_line_for_each_order(folder, capsys):
    assert packing.main(["--data", str(folder), "--seeds", "2"]) == 0
    best_fit, least_fragmentation = capsys.readouterr().out.splitlines()
    assert best_fit.split()[:5] == ["default", "best_fit", "60.00%", "±", "0.00"]
    assert least_fragmentation.endswith("published 95.39% (-35.39)")


def test_json_has_each_seed(folder, capsys):
    assert packing.main(["--data", str(folder), "--orders", "pack", "--first-seed", "7", "--seeds", "2", "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)
    assert (result["by_seed"], result["mean"], result["published"]) == ({"7": 60, "8": 60}, 60, None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (POD_FILE, None, "cannot read"),
        (POD_FILE, POD_HEADER, "has no rows"),
        (POD_FILE, "name,cpu_milli\np,1\n", "no column 'memory_mib'"),
        (POD_FILE, POD_HEADER + "p,many,1,1,600,\n", "line 2"),
        (POD_FILE, POD_HEADER + "p,1,1,1,600,\nq,1,1,1,-600,\n", "line 3"),
        (POD_FILE, POD_HEADER + "p,1,1,0,0,\n", "no pod asks for a GPU"),
        (POD_FILE, POD_HEADER + "p,1,1,2,600,\n", "gpu"),
        (NODE_FILE, "sn,cpu_milli,memory_mib,gpu,model\na,1000,1,0,\n", "has a GPU"),
    ],
)
def test_a_bad_trace_is_one_line(folder, capsys, name, text, message):
    (folder / name).unlink()
    if text is not None:
        (folder / name).write_text(text)
    assert packing.main(["--data", str(folder)]) == 1
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1 and message in err


@needs_trace
def test_the_public_trace_has_its_published_totals():
    nodes, pods = alibaba.read_nodes(), alibaba.read_pods()
    assert (len(nodes), sum(node.gpus for node in nodes)) == (1_213, 6_212)
    assert (len(pods), sum(pod.total_gpu_milli for pod in pods)) == (8_152, 6_086_800)


@needs_trace
def test_on_a_tenth_of_the_public_cluster_least_fragmentation_fills_more_than_best_fit():
    nodes = alibaba.read_nodes()[::10]
    pods = alibaba.arrivals(alibaba.read_pods(), nodes, seed=0)
    best_fit, least_fragmentation = (packing.allocated_percent(nodes, pods, order) for order in packing.PUBLISHED)
    assert least_fragmentation >= 95 and least_fragmentation > best_fit + 1
