import html
import json
import textwrap
from pathlib import Path

import pytest
import yaml

DATA = Path(__file__).with_name("data")

QUEUE_TEXT = """\
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  capability:
    cpu: "8"
  weight: 2
"""
CONFIG_TEXT = """\
actions: "enqueue, allocate"
tiers:
- plugins:
  - name: gang
    enablePreemptable: false
- plugins:
  - name: binpack
    arguments:
      binpack.weight: 10
"""
QUEUE, CONFIG = yaml.safe_load(QUEUE_TEXT), yaml.safe_load(CONFIG_TEXT)
KLOG = "I0314 09:26:53.300000 1 cache.go:180] Evicting pod ml/a, because of preempt"


def numbered(text):
    return "".join(f"{number:6}\t{line}\n" for number, line in enumerate(text.splitlines(), 1))


PASTES = {
    "fence": lambda text: f"What happened:\n```yaml\n{text}```\nAny idea?",
    "fence, fused": lambda text: f"```{text.rstrip()}```",
    "fence in a list": lambda text: "1. Apply this\n" + textwrap.indent(f"```\n{text}```\n", "   ") + "2. Wait",
    "Jira": lambda text: f"{{code:yaml}}\n{text}{{code}}",
    "no fence": lambda text: f"Here it is:\n{text}and then nothing happens.\nnote: it worked: last week, I think",
    "Chinese prose": lambda text: f"配置如下：\n{text}作业一直处于 Pending 状态。",  # noqa: RUF001
    "prompts": lambda text: f"[root@master ~]# kubectl get queue -o yaml\n{text}[root@master ~]# ",
    "PowerShell": lambda text: f"PS C:\\Users\\a> type a.yaml\n{text}PS C:\\Users\\a> ",
    "heredoc": lambda text: f"cat <<EOF | kubectl apply -f -\n{text}EOF\nqueue.scheduling.volcano.sh/research created",
    "heredoc, typed": lambda text: "$ kubectl apply -f - <<EOF\n" + textwrap.indent(text + "EOF\n", "> "),
    "block quote": lambda text: "They wrote:\n" + textwrap.indent(f"```\n{text}```\n", "> "),
    "indented": lambda text: textwrap.indent(text, "    "),
    "first line not indented": lambda text: textwrap.indent(text, "  ").lstrip(),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "typeset quotes": lambda text: text.replace(': "', ": “").replace('"\n', "”\n"),
    "comments": lambda text: "# mine\n---\n" + text.replace("\n", "\n# kubectl apply -f this\n", 1) + "...\n",
    "a long comment": lambda text: text.replace("\n  ", "\n" + "# old: 1\n" * 100 + "  ", 1),
    "cat -n": numbered,
    "CI log": lambda text: textwrap.indent(text, "2026-03-14T09:26:53.5897930Z "),
    "between log lines": lambda text: f"{KLOG}\n{text}{KLOG}\n",
    "JSON in prose": lambda text: f"We have\n{json.dumps(yaml.safe_load(text), indent=2)}\nand it fails",
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("text", [QUEUE_TEXT, CONFIG_TEXT], ids=["manifest", "config"])
def test_a_paste_gives_what_the_clean_file_does(read, paste, text):
    assert read(PASTES[paste](text)).values == [yaml.safe_load(text)]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(line.strip() for line in CONFIG_TEXT.splitlines()),
        '{\n "data": {\n  "volcano-scheduler.conf": "' + CONFIG_TEXT + '"\n }\n}',
        '"volcano-scheduler.conf": "' + CONFIG_TEXT.replace("\n", "\\n") + '",',
    ],
    ids=["flush left", "in invalid JSON", "quotes not escaped"],
)
def test_a_damaged_config_is_recovered(read, text):
    assert read(text).values == [CONFIG]


def test_one_key_of_a_config_map_is_a_config_map(read):
    (value,) = read("  volcano-scheduler.conf: |\n" + textwrap.indent(CONFIG_TEXT, "    ")).values
    assert (value["kind"], value["data"]) == ("ConfigMap", {"volcano-scheduler.conf": CONFIG_TEXT})


def test_copies_before_and_after_are_two_objects(read):
    result = read(QUEUE_TEXT + QUEUE_TEXT.replace("weight: 2", "weight: 3") + CONFIG_TEXT)
    assert [(record.place.line, record.value.get("spec", {}).get("weight")) for record in result.objects] == [
        (1, 2),
        (9, 3),
        (17, None),
    ]


def test_a_manifest_with_cuts_is_partial(read):
    (record,) = read(QUEUE_TEXT.replace("spec:\n", "...\nspec:\n  ...\n")).objects
    assert (record.value, record.partial) == (QUEUE, True)


def test_a_manifest_that_lost_its_indentation_is_not_guessed_at(read):
    result = read("Mine:\n" + "\n".join(line.strip() for line in QUEUE_TEXT.splitlines()))
    assert result.objects == []
    assert "indentation" in result.tally.samples[0][1]


def test_a_fragment_is_named_by_the_command_that_printed_it_or_not_at_all(read):
    fragment = "status:\n  phase: Inqueue\n"
    (record,) = read("$ kubectl -n ml get pg train -oyaml | tail -2\n" + fragment).objects
    assert record.partial
    assert (record.value["kind"], record.value["metadata"]) == ("PodGroup", {"name": "train", "namespace": "ml"})
    assert (read(fragment).objects, read(fragment).tally.not_understood) == ([], 1)


def test_a_broken_block_in_a_paste_costs_only_itself(read):
    result = read(f"```\n{QUEUE_TEXT} stray: [\n```\n{CONFIG_TEXT}")
    assert (result.values, result.tally.not_understood) == ([CONFIG], 1)


def test_prose_that_looks_like_a_key_is_no_config(read):
    assert read("actions: none taken yet\n").objects == []


def test_a_log_line_in_inline_code_is_found(read):
    assert read(f"All I see is `{KLOG}` again and again.").texts == [KLOG]


def test_nothing_pasted_is_run(read, tmp_path):
    result = read(
        f"$ touch {tmp_path}/a\n$ kubectl get pods -n $(touch {tmp_path}/b)\nNAME READY STATUS RESTARTS AGE\n"
    )
    assert (result.records, list(tmp_path.iterdir())) == ([], [])


def summary(value):
    name = value["metadata"].get("name") or value["involvedObject"]["name"]
    return value["kind"], value["metadata"].get("namespace"), name, value.get("status", {}).get("phase")


def test_tables_give_their_cells(read):
    result = read((DATA / "tables.txt").read_text())
    assert [summary(value) for value in result.values] == [
        ("Pod", "ml", "train-0", "Running"),
        ("Pod", "ml", "train-1", "Pending"),
        *[("PodGroup", "ml", "train", "Inqueue")] * 2,
        ("Job", "ml", "sweep", None),
        ("Queue", None, "research", None),
        ("Node", None, "gpu-0", None),
        ("PriorityClass", None, "low", None),
        *[("Event", "ml", "train", None)] * 3,
    ]
    assert [value.get("spec") for value in result.values[:4]] == [
        {"nodeName": "gpu-0"},
        None,
        {"minMember": 2, "queue": "research"},
        {"minMember": 2},
    ]
    assert all(record.partial and not record.listed for record in result.objects)
    assert result.tally.not_understood == 0


@pytest.mark.parametrize(
    "text",
    [
        "NAME STATUS MINMEMBER RUNNINGS AGE\n\ntrain Inqueue 2 5m\n",
        "NAME\tSTATUS\tMINMEMBER\tRUNNINGS\tAGE\ntrain\tInqueue\t2\t\t5m\n",
        "> train   Inqueue   2      5m\n",
    ],
    ids=["spaces collapsed", "tabs", "no header"],
)
def test_a_damaged_table_with_a_blank_cell_keeps_its_columns(read, text):
    (value,) = read(text).values
    assert (summary(value), value["spec"], value["status"]) == (
        ("PodGroup", None, "train", "Inqueue"),
        {"minMember": 2},
        {"phase": "Inqueue"},
    )


def test_restarts_may_hold_spaces(read):
    (value,) = read("ml   a-0   0/1   CrashLoopBackOff   3 (2m ago)   5d2h   10.0.0.1   gpu-1   <none>   <none>").values
    assert (summary(value), value["spec"]) == (("Pod", "ml", "a-0", "Running"), {"nodeName": "gpu-1"})


def test_a_row_that_could_be_a_job_or_a_group_is_neither(read):
    result = read("train   Running   2   2   5m\n")
    assert (result.objects, result.tally.not_understood) == ([], 1)


def test_vcctl_lists_jobs(read):
    text = (
        "Name    Creation       Phase       JobType     Replicas    Min   Pending   Running   Succeeded   Failed\n"
        "sweep   2026-03-14     Running     Batch       4           2     1         3         0           0\n"
    )
    (value,) = read(text).values
    assert (value["kind"], value["status"]["state"], value["status"]["running"]) == ("Job", {"phase": "Running"}, 3)


def test_descriptions_give_the_fields_of_the_objects(read):
    result = read((DATA / "descriptions.txt").read_text())
    running, pending, group, event, queue, node, on_node, priority, job, config = result.values
    assert running["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] == "4"
    assert running["spec"]["tolerations"] == [
        {"operator": "Exists"},
        {"key": "gpu", "value": "yes", "effect": "NoSchedule"},
    ]
    assert (running["spec"]["nodeName"], pending["spec"].get("nodeName")) == ("gpu-0", None)
    assert pending["metadata"]["annotations"] == {"scheduling.k8s.io/group-name": "train"}
    assert list(group["spec"]["minResources"]) == ["cpu", "ephemeral-storage", "memory", "nvidia.com/gpu"]
    assert [condition["type"] for condition in group["status"]["conditions"]] == ["Scheduled", "Unschedulable"]
    assert (event["involvedObject"], event["count"]) == ({"kind": "PodGroup", "name": "train", "namespace": "ml"}, 12)
    assert (queue["spec"]["weight"], queue["status"]["allocated"]) == (2, {"cpu": "8", "memory": "32Gi"})
    assert (node["status"]["allocatable"]["memory"], node["metadata"]["labels"]["pool"]) == ("512Gi", "a100")
    assert (summary(on_node), on_node["spec"]) == (("Pod", "ml", "train-0", None), {"nodeName": "gpu-0"})
    assert priority["value"] == 10
    assert job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"] == "1Gi"
    assert config["actions"] == "enqueue, allocate, preempt, backfill"
    assert "hunter2" not in json.dumps(result.values)
    assert result.tally.not_understood == 0


@pytest.mark.parametrize(
    "group",
    [
        {"name": "train", "namespace": "ml", "Spec": {"MinMember": 2, "Queue": "q"}, "Status": {"Phase": "Running"}},
        {
            "metadata": {"name": "train", "namespace": "ml"},
            "spec": {"minMember": 2, "queue": "q"},
            "status": {"phase": "Running"},
        },
    ],
    ids=["Go field names", "JSON tags"],
)
def test_a_cache_dump_file_gives_the_objects_in_it(read, group):
    pod = {"metadata": {"name": "train-0", "namespace": "ml"}, "status": {"phase": "Running"}}
    tasks = {"u1": {"UID": "u1", "Resreq": {"MilliCPU": 1000}, "Status": 32, "Pod": pod}}
    nodes = {"gpu-0": {"Name": "gpu-0", "Node": {"metadata": {"name": "gpu-0"}}, "Tasks": tasks}}
    jobs = {"ml/train": {"UID": "ml/train", "Tasks": {}, "PodGroup": group}}
    result = read("".join(json.dumps(part) + "\n" for part in (nodes, {}, {}, {}, jobs)))
    assert [summary(value) for value in result.values] == [
        ("Node", None, "gpu-0", None),
        ("Pod", "ml", "train-0", "Running"),
        ("PodGroup", "ml", "train", "Running"),
    ]
    assert (result.values[2]["spec"], result.tally.not_understood) == ({"minMember": 2, "queue": "q"}, 0)


def test_a_cache_dump_in_the_log_gives_objects_in_kubernetes_units(read):
    header = "I0314 09:26:53.300000       1 dumper.go:80]"
    size = "cpu 8000.00, memory 1073741824.00, nvidia.com/gpu 4000.00, pods 1.00"
    rest = f"pri 10, resreq {size}, preemptable true, revocableZone "
    result = read(
        f"{header} \nNode (gpu-0): allocatable<{size}> idle <>, taints <[{{gpu yes NoSchedule <nil>}}]>\n"
        f"\t 0: Task (u0:ml/train-0): job ml/train, status Running, {rest}, imageStates map[]\n"
        f"{header} \nJob (ml/train): namespace ml (research), name train, minAvailable 2, podGroup <nil>\n"
        f"\t 0: Task (u1:ml/train-1): taskSpec a, job ml/train, nodeName gpu-0, status Pipelined, {rest}\n"
    )
    node, running, group, pipelined = result.values
    assert node["spec"]["taints"] == [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    assert running["spec"]["containers"][0]["resources"]["requests"] == {
        "cpu": "8000m",
        "memory": "1073741824",
        "nvidia.com/gpu": "4000m",
    }
    assert (running["spec"]["nodeName"], pipelined["spec"].get("nodeName")) == ("gpu-0", None)
    assert group["spec"] == {"queue": "research", "minMember": 2}
    assert {record.logged.text for record in result.records} == {header}


LIST = """apiVersion: v1
items:
- kind: Queue
  metadata:
    name: a
- kind: Queue
  metadata:
    name: b
kind: List
metadata:
  resourceVersion: ""
"""
BARE_CONFIG = "actions: enqueue, allocate\ntiers:\n- plugins:\n  - name: gang\n"
SURROUNDINGS = {
    "Slack": lambda text: f"alice 10:02\nhere: ```{text.rstrip()}```\nbob: thanks",
    "Jira": lambda text: f"{{code:language=yaml|title=mine}}{text.rstrip()}{{code}}\n",
    "HTML": lambda text: f'<pre><code class="yaml">{text.rstrip()}</code></pre>',
    "a sentence": lambda text: f"this is ours: {text}",
    "zsh's heredoc": lambda text: "% cat <<EOF\n" + textwrap.indent(text + "EOF\n", "heredoc> "),
    "a heredoc with tabs": lambda text: textwrap.indent(f"cat <<-EOF\n{text}EOF\n", "\t"),
    "no last line end": lambda text: f"[me@host ~]$ cat it\n{text.rstrip()}[me@host ~]$ \n",
}


@pytest.mark.parametrize("document", [LIST, BARE_CONFIG], ids=["list", "config"])
@pytest.mark.parametrize("surround", SURROUNDINGS.values(), ids=SURROUNDINGS)
def test_a_document_may_share_its_lines_with_what_surrounds_it(read, surround, document):
    expected = [(each.value, each.listed) for each in read(document).objects]
    assert expected
    assert [(each.value, each.listed) for each in read(surround(document)).objects] == expected


def test_a_signature_after_a_list_is_no_part_of_it(read):
    assert [each.listed for each in read(LIST + "Regards,\nphone: 123\n").objects] == [True, True]


def test_the_items_of_a_pasted_list_outlive_a_fault_after_them(read):
    found = read("See:\n" + LIST.replace('""', '"" x "'))
    assert [(each.value["metadata"]["name"], each.listed) for each in found.objects] == [("a", False), ("b", False)]
    assert found.tally.samples[0][0].line == 12


ESCAPABLE = """kind: Node
metadata:
  name: a
  labels: {gpu: "true", zone: 'b'}
  annotations:
    note: >-
      a & b
"""


@pytest.mark.parametrize("quote", [True, False], ids=["quotes too", "brackets only"])
def test_yaml_that_was_escaped_for_html_gives_its_values(read, quote):
    (node,) = read(f"<pre><code>{html.escape(ESCAPABLE, quote)}</code></pre>").values
    assert node["metadata"]["labels"] == {"gpu": "true", "zone": "b"}
    assert node["metadata"]["annotations"] == {"note": "a & b"}


def test_an_escape_within_a_string_is_kept(read):
    (node,) = read('kind: Node\nmetadata:\n  name: a\n  annotations: {note: "said: &quot;b&quot;"}\n').values
    assert node["metadata"]["annotations"] == {"note": "said: &quot;b&quot;"}
