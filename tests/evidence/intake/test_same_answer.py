"""An incident gives the same answer in every form that its files may take."""

import gzip
import textwrap
from functools import cache

import pytest

from tests.evidence.intake import forms
from tests.evidence.intake.test_pastes import DATA
from tests.support import SAMPLES, lahar, lahar_json

INCIDENT = SAMPLES / "preempt-priority"
AUDIT, KLOG = "audit.log.gz", "volcano-scheduler-0.log.gz"


@cache
def text_of(name):
    content = (INCIDENT / name).read_bytes()
    lines = (gzip.decompress(content) if name.endswith(".gz") else content).decode().splitlines(keepends=True)
    # Pods and bindings are what managed clusters audit with bodies.
    return "".join(line for line in lines if name != AUDIT or '"objectRef":{"resource":"pods"' in line)


def answer(folder, content):
    (folder / "input").write_bytes(content.encode() if isinstance(content, str) else content)
    log = ("--log", folder / "log.db")
    lahar_json("import", folder / "input", "--year", "2026", *log)
    state = lahar_json("state", *log)
    evictions = [
        (each["pod"], each["node"], each["action"], each["for"], each["at"]) for each in lahar_json("evictions", *log)
    ]
    return {"evictions": sorted(evictions), "pods": state["pods"], "queues": state["queues"]}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return cache(lambda *names: answer(tmp_path_factory.mktemp("clean"), "".join(map(text_of, names))))


@pytest.mark.parametrize(
    "form", ["kubectl --prefix --timestamps", "docker, split", "home-made prefix", "logcli", "Loki", "Cloud Logging"]
)
def test_a_scheduler_log(tmp_path, clean, form):
    assert len(clean(KLOG)["evictions"]) == 2
    assert answer(tmp_path, forms.ANY_LOG[form](forms.stamped(text_of(KLOG)))) == clean(KLOG)


@pytest.mark.parametrize("form", ["EventList", "AKS table", "AKS csv", "GKE", "GKE csv", "CloudWatch Insights"])
def test_an_audit_log(tmp_path, clean, form):
    assert len(clean(AUDIT)["evictions"]) == 2
    assert answer(tmp_path, (forms.ANY_LOG | forms.AUDIT_ONLY)[form](forms.stamped(text_of(AUDIT)))) == clean(AUDIT)


def test_one_ticket_with_everything_in_it(tmp_path):
    names = ("scheduler.yaml", "dump.yaml.gz", KLOG)
    (files := tmp_path / "files").mkdir()
    expected = answer(files, forms.tar({name: text_of(name).encode() for name in names}))
    ticket = (
        f"### 问题\n我们的配置:\n{textwrap.indent(text_of(names[0]), '    ')}\n"
        f"```console\n[ops@bastion ~]$ kubectl get nodes,queues,pg,pods -A -o yaml\n{text_of(names[1])}```\n"
        f"Von der Bereitschaft:\n{textwrap.indent(text_of(KLOG), '> ')}\nThanks!"
    )
    assert len(expected["evictions"]) == 2
    assert answer(tmp_path, ticket.replace("\n", "\r\n").encode("utf-16")) == expected


def test_a_log_that_lost_its_headers_still_names_victim_and_preemptor(tmp_path, clean):
    messages = "".join(line.partition("] ")[2] for line in text_of(KLOG).splitlines(keepends=True))
    assert [each[:4] for each in answer(tmp_path, messages)["evictions"]] == [
        each[:4] for each in clean(KLOG)["evictions"]
    ]


def test_tables_and_descriptions_add_up_to_one_cluster(tmp_path):
    state = answer(tmp_path, (DATA / "tables.txt").read_text() + (DATA / "descriptions.txt").read_text())
    assert {name: (pod["status"], pod["node"], pod["podgroup"]) for name, pod in state["pods"].items()} == {
        "ml/train-0": ("Running", "gpu-0", "ml/train"),
        "ml/train-1": ("Pending", None, "ml/train"),
    }
    assert state["queues"]["research"]["allocated"]["nvidia.com/gpu"] == 4


def test_lines_that_are_not_understood_are_shown_and_not_stored(tmp_path):
    (tmp_path / "input").write_text("my password is hunter2\n" + text_of(KLOG) + '{"kind":"Event","apiVers')
    result = lahar("import", tmp_path / "input", "--log", tmp_path / "log.db")
    assert "my password is" in result.out + result.err
    assert '{"kind":"Event","apiVers' in result.out + result.err
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.glob("log.db*"))


def test_an_input_with_nothing_usable_says_what_is_accepted(tmp_path):
    result = lahar("import", "-", "--log", tmp_path / "log.db", stdin=b"\x89PNG\r\n\x1a\n")
    assert result.code == 2
    assert "screenshot" in result.err
    assert "audit logs" in result.err
