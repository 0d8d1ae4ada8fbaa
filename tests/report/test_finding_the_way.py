"""One report of a crowded cluster, read at a desk, on a phone and by keyboard."""

import re
from dataclasses import replace

import pytest

from lahar.domain.instants import SECOND, format_clock, format_instant
from lahar.replay.report.reporting import build_report
from lahar.simulation.starts.forecast import StartForecast, StartRange
from lahar.testing.scenarios import gang, given, node, queue, running
from lahar.web.page import render_page
from tests.replay.volcano import binds, evicts, recorded

PHONE, LAPTOP = 390, 960


def crowded():
    """batch holds the cluster. prod gets 2 of the 8 GPUs that it deserves, by one eviction."""
    scenario = given(node("a", gpu=16, cpu=99), queue("root"), queue("batch"), queue("prod"))
    scenario.add(running("hog", gpu=14, queue="batch"), running("victim", gpu=2, queue="batch"))
    scenario.add(*(running(f"small-{number}", cpu=1, queue="batch") for number in range(66)))
    scenario.wait(10).submit(gang("winner", gpu=2, queue="prod", phase="Inqueue"))
    scenario.submit(gang("huge", pods=8, gpu=8, queue="prod", phase="Inqueue"))
    evicts(scenario.wait(20), "victim-0", "reclaim", "winner-0").wait(1).delete("victim")
    binds(scenario.wait(1), {"winner-0": "a"}).kubelet()
    return scenario.wait(60).submit(gang("late", gpu=8, queue="batch", phase="Inqueue")).wait(30).add(queue("idle"))


@pytest.fixture(scope="module")
def report():
    with recorded(crowded()) as recording:
        report = build_report(recording, "crowded", explaining_time=3600 * SECOND)
    end = report.timeline.end
    soon = StartForecast(
        at=end, start=StartRange(earliest=end + 60 * SECOND, latest=end + 600 * SECOND), ahead=("ml/huge",)
    )
    return replace(
        report, starts={"podgroup/ml/late": soon, "podgroup/ml/huge": StartForecast(at=end, reason_code="never")}
    )


@pytest.fixture(scope="module")
def reader(reading, report, tmp_path_factory):
    page = tmp_path_factory.mktemp("crowded") / "page.html"
    page.write_text(render_page("crowded", [report]), encoding="utf-8")
    with reading(page, has_touch=True) as reader:
        yield reader


def test_the_top_names_the_queue_that_suffers_the_waits_and_their_times(reader, report):
    reader.visit()
    assert re.match(r"Queue prod \(since 00:00:11\): up to 8 GPUs below its share", reader.text(".impact p"))
    longest = report.diagnosis.waits[0]
    assert re.search(
        rf"{longest.cause}.* prod since 00:00:12\n.*\nml/huge 1\d\d s", reader.text(".waits").replace("\n\n", "\n")
    )
    assert re.search(r"\d\d:\d\d:\d\d", reader.text(".findings .item time"))
    assert all(map(reader.sees, [".impact p", ".waits .item", ".findings .item"]))
    story = reader.follow(".waits", "ml/huge").text("#explanation")
    assert f"Cause: {longest.cause}" in story
    assert longest.remedy in story
    assert report.starts[longest.subject].reason in story


def test_a_start_range_names_the_jobs_ahead(reader, report):
    start = report.starts["podgroup/ml/late"].start
    text = reader.visit().follow(".waits", "ml/late").text(".start")
    assert f"between {format_clock(start.earliest)} and {format_clock(start.latest)}" in text
    assert reader.follow(".start", "ml/huge").text("#explanation h2").startswith("ml/huge")


def test_usage_is_given_by_queue_and_by_namespace(reader, report):
    used = {row.name: row.used for usage in report.usage for row in usage.rows if row.resource.endswith("gpu")}
    assert f"prod\t{used['prod']:,}\t" in reader.visit().text(".usage")
    assert f"ml\t{used['ml']:,}\t" in reader.follow(".usage", "by namespace").text(".usage")


def test_nothing_is_cut_off_on_a_phone(reader):
    reader.visit(width=PHONE)
    edges = reader.page.locator(".card:visible, .item:visible").evaluate_all(
        "(all) => all.map((each) => each.getBoundingClientRect().left + each.scrollWidth)"
    )
    assert len(edges) > 6
    assert max(edges) <= PHONE >= reader.page.evaluate("document.documentElement.scrollWidth")


def test_a_swipe_on_the_chart_scrolls_and_the_time_axis_stays(reader):
    page = reader.visit(width=PHONE).page
    page.locator(".chart").evaluate("(chart) => scrollBy(0, chart.getBoundingClientRect().top)")
    before, address = page.evaluate("scrollY"), page.url
    finger = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        points = [] if kind == "touchEnd" else [{"x": 220 + 12 * step, "y": 600 - 80 * step}]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        if step == 5:
            page.wait_for_timeout(200)  # A finger that rests before it lifts does not fling the page.
    assert page.evaluate("scrollY") > before + 200
    assert reader.settled().page.url == address
    assert reader.sees(".ticks time")


@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_a_tapped_eviction_is_explained_in_sight(reader, width):
    mark = reader.visit(width=width).eviction_marks().first
    mark.evaluate("(mark) => scrollBy(0, mark.getBoundingClientRect().top - 700)")
    box = mark.bounding_box()
    reader.page.touchscreen.tap(box["x"] + box["width"] / 2 + 10, box["y"] + box["height"] / 2)
    assert reader.text("#explanation h2") == "Why ml/victim-0 was evicted"
    assert reader.sees("#explanation h3")
    assert reader.sees(".band")


@pytest.mark.parametrize("width", [LAPTOP, 1440])
def test_keys_keep_the_selection_and_its_story_in_sight(reader, width):
    last = reader.visit(width=width).jobs()[-1]
    reader.visit(f"#job=podgroup/{last}", width)
    for key, page in ("j", "61 to 71"), ("k", "1 to 60"), ("n", "1 to 60"):
        assert page in reader.press(key).text(".pager")
        assert all(map(reader.sees, [".band", "#explanation h2", ".ticks time"])), key
    assert reader.press("s").press("Tab").page.evaluate("document.activeElement.id") == "locate"


@pytest.mark.parametrize("typed", ["huge-7", "pod/ml/huge-7", "pod ml/huge-7", "huge ", " VCJOB/ml/huge", "prod huge"])
def test_search_finds_a_pod_that_never_ran_however_it_is_written(reader, typed):
    assert reader.search(typed).jobs() == ["ml/huge"]


def test_enter_chooses_the_only_match_even_outside_the_zoom(reader, report):
    start = report.timeline.start
    reader.visit(f"#from={format_instant(start)}&to={format_instant(start + 5 * SECOND)}")
    assert "ml/late" not in reader.jobs()
    assert reader.search("late").press("Enter").text("#explanation h2").startswith("ml/late: waiting")
    assert reader.sees(".cursor")
    assert len(reader.search("small-1").jobs()) == 11
    assert reader.press("Enter").text("#explanation h2").startswith("ml/small-1: running")


def test_a_link_to_the_second_page_opens_there_and_back_undoes_each_step(reader):
    first = reader.visit().follow(".waits", "ml/huge").jobs()
    second = reader.follow(".pager", "Later").jobs()
    address = reader.page.get_attribute("#moment", "href")
    assert (len(first), len(second)) == (60, 11)
    assert reader.press("+").press("ArrowLeft").back().jobs() == second
    assert reader.back().jobs() == first
    assert reader.text("#explanation h2").startswith("ml/huge")
    assert reader.back().text("#explanation h2") == "Why?"
    assert reader.visit(address).jobs() == second


def test_queue_charts_hold_their_lines_and_root_deserves_no_zero(reader):
    lines = reader.visit().page.evaluate("""() => {
      const { data, layout } = document.querySelector(".chart");
      const top = (line) => layout[line.yaxis.replace("y", "yaxis")].range[1];
      return data.filter((line) => line.name === "requested")
        .map((line) => [Math.max(...line.customdata), Math.max(...line.y) / top(line)]);
    }""")
    assert sorted(peak for peak, _ in lines) == [22, 66]
    assert all(0.9 < height < 1 for _, height in lines)
    label = reader.visit("#queue=root").text(".labels .queue")
    assert "16 GPUs allocated" in label
    assert "deserved" not in label


def test_a_victim_leads_to_its_eviction_and_that_to_the_beneficiary_from_the_top(reader):
    assert reader.visit(width=PHONE).follow(".labels", "ml/victim").text("#explanation h2").endswith("was evicted")
    story = reader.page.locator("#explanation")
    assert story.evaluate("(story) => (story.scrollTop = 30) && story.scrollTop") == 30
    story.locator(".parties button").last.dispatch_event("click")
    assert reader.text("#explanation h2").startswith("ml/winner: waiting")
    assert story.evaluate("(story) => [story.scrollTop, story.scrollHeight > story.clientHeight + 30]") == [0, True]
    assert reader.follow(".life", "evicted for it").text("#explanation h2") == "Why ml/victim-0 was evicted"
