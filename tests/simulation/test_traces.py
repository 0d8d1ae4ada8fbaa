"""CSV traces, as they are published and as people save them."""

import pytest

from lahar.domain.errors import LaharError
from lahar.domain.resources import GPU
from lahar.simulation.inputs import read_scenario
from tests.simulation.workloads import runs
from tests.support import lahar, lahar_json

NODES = "sn,cpu_milli,memory_mib,gpu,model\nn-t4,32000,65536,1,T4\nn-v100,32000,65536,1,V100\n"
HEADER = (
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time\n"
)
PODS = f"""{HEADER}a,1.0E+03,1024.0,1,300,V100,LS,Running,0,110,10
b,1000,1024,1,300,V100|A10,BE,Failed,5,25,5
c,1,1,0,0,,BE,Pending,7,9,
"""


@pytest.fixture
def files(tmp_path):
    def files(*texts):
        for name, text in zip("xy", texts, strict=False):
            (tmp_path / name).write_text(text, encoding="utf-8")
        return [tmp_path / name for name in "xy"[: len(texts)]]

    return files


def test_a_row_is_a_job_with_whole_gpus_of_the_models_that_it_names(files):
    jobs = [action for _, action in read_scenario(files(NODES, PODS)).steps if action.kind == "vcjob"]
    assert [order.run for order in jobs] == [runs("100s"), runs("20s", exit_code=1), runs("2s")]
    assert jobs[0].spec.roles[0].template.request[GPU] == 1
    result = lahar_json("simulate", *files(NODES, PODS))
    assert (result["jobs"]["finished"], result["jobs"]["failed"]) == (3, 1)


def test_tasks_that_ask_for_part_of_a_gpu_are_run_both_with_whole_gpus_and_with_shared_ones(files):
    result = lahar_json("simulate", *files(NODES, PODS))
    assert (result["wait"]["max"], result["shared_gpus"]["wait"]["max"]) == (96, 1)
    assert result["utilisation"][GPU] == pytest.approx(120 / (2 * 121), abs=0.005)
    assert result["shared_gpus"]["gpu_utilisation"] == pytest.approx(0.3 * 120 / (2 * 101), abs=0.005)
    assert lahar("simulate", *files(NODES, PODS)).out.startswith("2 tasks asked for part of a GPU")
    assert lahar_json("simulate", *files(NODES, PODS.replace(",300,", ",1000,")))["shared_gpus"] is None


@pytest.mark.parametrize(
    "text",
    [
        f"Nodes, as of Monday,,,\n\n{NODES}",
        "sep=;\n" + NODES.replace(",", ";"),
        f"Here they are:\n```csv\n{NODES}```\nThanks, Ann\n",
        NODES.replace("32000,65536", '"32,000","65,536"'),
        NODES.replace(",", ";").replace("32000;65536", "32.000;65.536"),
        NODES.replace("32000,65536", "32\u202f000,65'536"),
        NODES.replace("32000", '"32,000.00"'),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_workload(files, text):
    assert read_scenario(files(text)).steps == read_scenario(files(NODES)).steps


def test_both_tables_can_be_in_one_paste(files):
    pasted = read_scenario(files(f"```\n{NODES}```\nand the pods:\n```\n{PODS}```\n"))
    apart = read_scenario(files(NODES, PODS))
    assert {step.action.name: step for step in pasted.steps} == {step.action.name: step for step in apart.steps}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (HEADER + "a,1,1,1,1,,LS,Running,0,1\n", "y:2: this row has 10 cells"),
        (HEADER + "a,1,lots,1,1,,LS,Running,0,1,0\n", "y:2: memory_mib must be a whole number"),
        (HEADER + "a,1,1,1,1,,LS,Running,0,1,5\n", "y:2: deletion_time is before scheduled_time"),
        (HEADER + "a,1,1,1,1,,LS,Running,0,1,0\n" * 2, "y:3: a is also on line 2"),
        (HEADER + "a,1.5E+00,1,1,1,,LS,Running,0,1,0\n", "y:2: cpu_milli must be a whole number"),
        (HEADER + "a,4.000,1,1,1,,LS,Running,0,1,0\n", "y:2: cpu_milli is 4.000, which could be a decimal or be 4000"),
        (HEADER + "a,1,1,1,1,,LS,Running,0,12.345,0\n", "y:2: deletion_time is 12.345, which could be"),
        (HEADER + "Total,1,1,1,1,,,,0,1,0\n", "y:2: .*totals"),
        ("a,1,1,1,1,,LS,Running,0,1,0\n" + HEADER, "y:1: this row has no header"),
        ("name,cpu_milli,memory_mib\na,1,1\n", "y:1: .* num_gpu is missing"),
    ],
)
def test_a_faulty_trace_is_refused_with_its_place(files, text, complaint):
    with pytest.raises(LaharError, match=complaint):
        read_scenario(files(NODES, text))
