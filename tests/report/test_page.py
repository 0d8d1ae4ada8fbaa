import json

import pytest

from benchmarks.history import write_history
from tests.support import ROOT, SAMPLES, lahar, lahar_json

EXAMPLES = ROOT / "examples"


def report_on(folder, *evidence):
    lahar_json("import", *evidence, "--log", folder / "log.db")
    lahar_json("report", folder / "page.html", "--log", folder / "log.db")
    return folder / "page.html"


@pytest.fixture(scope="module")
def preemption(tmp_path_factory):
    return report_on(tmp_path_factory.mktemp("preemption"), SAMPLES / "preempt-priority")


@pytest.fixture(scope="module")
def many_queues(tmp_path_factory):
    return report_on(tmp_path_factory.mktemp("queues"), SAMPLES / "multi-queue-preempt")


def assert_shows_what_why_says(reader, page):
    command = reader.text("#explanation code").split()
    (account,) = lahar_json(*command[1:])["accounts"]
    assert command[-1] == str(page.with_name("log.db"))
    for statement in account["headline"], *account["statements"]:
        assert statement["text"] in reader.text("#explanation")


def test_clicking_an_eviction_or_a_wait_shows_what_why_says(reading, preemption):
    with reading(preemption) as reader:
        assert "Choose a job" in reader.press("Escape").text("#explanation")
        reader.click(reader.eviction_marks().first)
        assert "to make room for ml/release-worker-" in reader.text("#explanation")
        assert_shows_what_why_says(reader, preemption)
        reader.click(reader.bars("waiting").last)
        assert reader.text("#explanation h2").startswith("ml/release: waiting")
        assert_shows_what_why_says(reader, preemption)


def test_queues_and_nodes_follow_the_cursor(reading, preemption):
    with reading(preemption, "#at=2026-12-25T08:49:43Z") as reader:
        assert "16 GPUs allocated" in reader.text(".labels .queue")
        assert reader.text("#nodes").count("8 of 8") == 2
        reader.page.evaluate("location.hash = '#at=2026-12-25T08:49:46.200Z'")
        reader.page.wait_for_selector("#moment:has-text('08:49:46.200')")
        assert "8 GPUs allocated" in reader.text(".labels .queue")
        assert reader.text("#nodes").count("4 of 8") == 2
        assert "08:49:46.51" in reader.press("ArrowRight").text("#moment")
        reader.page.select_option("#resource", "cpu")
        assert "CPUs allocated" in reader.text(".labels .queue")


def test_it_opens_on_the_worst_finding_and_can_be_narrowed(reading, many_queues):
    with reading(many_queues) as reader:
        assert "could have preempted ten cycles earlier" in reader.text(".findings")
        assert reader.text("#explanation h2").startswith("ml/urgent: waiting")
        assert reader.jobs()[:2] == ["ml/team-7-steady", "ml/urgent"]
        assert len(reader.jobs()) == 25
        reader.page.select_option("#queue", "team-3")
        assert reader.jobs() == ["ml/team-3-steady"]
        assert "queue team-3" in reader.text(".labels")
        reader.page.select_option("#queue", "")
        reader.press("/").page.keyboard.type("urgent-0")
        assert reader.jobs() == ["ml/urgent"]


def test_a_view_can_be_zoomed_and_linked_to(reading, many_queues):
    with reading(many_queues) as reader:
        box = reader.page.locator(".chart").bounding_box()
        reader.page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 90)
        reader.page.mouse.down()
        reader.page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 90, steps=4)
        reader.page.mouse.up()
        reader.page.wait_for_selector("#moment[href*='from=']")
        assert "team-7-steady-1 was preempted" in reader.press("n").press("+").text("#explanation")
        address, seen = reader.page.get_attribute("#moment", "href"), reader.view()
        assert "from=" not in reader.press("0").page.url
    with reading(many_queues, address) as reader:
        assert reader.view() == seen


def test_it_follows_the_readers_theme(reading, preemption):
    with reading(preemption, color_scheme="dark") as reader:
        dark = reader.bars("running").first.get_attribute("style")
        assert reader.page.get_attribute("html", "data-theme") == "dark"
        reader.page.click("#theme")
        assert reader.bars("running").first.get_attribute("style") != dark


def test_names_stay_text(reading, tmp_path):
    name = "<script>alert(1)<\\script><img src=x onerror=alert(2)>{{7*7}}"
    queue = "</script><b>q"
    requests = {"requests": {"cpu": "2"}}
    items = [
        {"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"cpu": "1", "pods": "9"}}},
        {"kind": "Queue", "metadata": {"name": queue}, "spec": {"guarantee": {"resource": {"cpu": "9"}}}},
        {"kind": "PodGroup", "metadata": {"name": name, "namespace": "ml"}, "spec": {"queue": queue, "minMember": 1}},
        {
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "ml", "annotations": {"scheduling.k8s.io/group-name": name}},
            "spec": {"schedulerName": "volcano", "containers": [{"resources": requests}]},
        },
    ]
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
    with reading(report_on(tmp_path, tmp_path / "cluster.json")) as reader:
        assert queue in reader.text(".findings")
        assert name in reader.press("j").text("#explanation")
        assert name in reader.page.text_content(".labels")
        assert reader.page.locator("img, main b:not(.legend b, .cause, .findings details b)").count() == 0


def test_runs_are_drawn_side_by_side(reading, preemption, tmp_path):
    config, page = EXAMPLES / "configs" / "first-come.yaml", tmp_path / "page.html"
    result = lahar_json("whatif", "--log", preemption.with_name("log.db"), "--config", config, "--report", page)
    assert result["changed"]["log"] is None
    with reading(page) as reader:
        assert reader.page.locator(".run h2").all_inner_texts() == ["happened", "unchanged", "changed"]
        marks = [run.locator(".traceevictions .point").count() for run in reader.page.locator(".run").all()]
        assert marks == [2, 2, 0]
        assert "lost to eviction" in reader.text(".comparison")

    configs = "--config", config, "--config", EXAMPLES / "configs" / "evicting.yaml"
    lahar_json("simulate", EXAMPLES / "workloads" / "two-teams.yaml", *configs, "--report", page)
    with reading(page) as reader:
        assert reader.page.locator(".run h2").all_inner_texts() == ["first-come", "evicting"]


def test_a_long_history_is_paged_and_what_is_not_explained_gives_its_command(reading, tmp_path):
    log, page = write_history(tmp_path / "log.db", 8000), tmp_path / "page.html"
    assert lahar_json("report", page, "--log", log, "--explain", "0")["unexplained"] > 0
    with reading(page) as reader:
        assert "lahar why pod ml/train-0-worker-0" in reader.press("n").press("p").text("#explanation")
        first = reader.jobs()
        reader.page.click(".later")
        assert len(first) == len(set(reader.jobs()) - set(first)) == 60


def test_findings_can_be_read_without_a_browser(many_queues):
    assert "could have preempted ten cycles earlier" in many_queues.read_text()
    assert "Permission is hereby granted" in many_queues.read_text()


def test_a_log_is_never_overwritten_by_a_page(preemption):
    log = preemption.with_name("log.db")
    assert "is not an HTML page" in lahar("report", log, "--log", log).err
    assert lahar_json("verify", "--log", log)["ok"]


def test_a_page_on_too_little_evidence_gives_no_all_clear_and_no_date(tmp_path):
    (pod := tmp_path / "pod.yaml").write_text(
        "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{}]}\n"
    )
    page = report_on(tmp_path, pod).read_text()
    assert "that is no all-clear" in page
    assert ">undated ·" in page
