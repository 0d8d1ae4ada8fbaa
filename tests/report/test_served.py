"""The same page, from `lahar ui`, while its log grows."""

from contextlib import ExitStack

from lahar.replay.core import rerun
from lahar.store.log import Log
from lahar.testing.scenarios import gang, given, node, queue, running
from lahar.web.server.listening import UiOptions, serving
from tests.replay.volcano import binds, evicts

MARKUP = "<img src=x onerror=alert(1)>?#&%2F"


def test_new_events_appear_without_a_reload_and_disturb_nothing(reading, tmp_path, monkeypatch):
    monkeypatch.setattr(rerun, "_LARGE", 0)
    scenario = given(node("a", gpu=8), queue(MARKUP), running("hog", gpu=8)).wait(10)
    scenario.submit(gang(MARKUP, gpu=8, queue=MARKUP, phase="Inqueue")).wait(30).add(queue("idle"))
    with Log.open(tmp_path / "log.db", create=True) as log, ExitStack() as server:

        def record():
            log.append(scenario.events[log.head.position :], after=log.head.position)

        record()
        with reading(server.enter_context(serving(tmp_path / "log.db", UiOptions(":0")))) as reader:
            page = reader.page
            assert reader.text(".waits h2") == "Waiting now, 1 job"
            assert reader.text("#explanation h3").startswith(f"ml/{MARKUP} has waited for 30 s")
            assert f"Queue {MARKUP}" in reader.text(".impact")
            assert "ml/hog" in reader.follow(".start", "work it out").text(".start")
            assert "Try out remedies" not in reader.follow(".story", "Try out remedies").text(".story")
            assert "To start it" in reader.text(".story")
            page.click(".usage summary")
            page.wait_for_selector(".usage table")
            assert MARKUP in reader.text(".usage")
            page.click(".findings > details summary")
            page.locator(".waits button").focus()

            scenario.wait(20).submit(gang("next", gpu=8, phase="Inqueue"))
            record()
            page.wait_for_selector("#explanation h3:has-text('has waited for 51 s')")
            assert reader.text(".waits h2") == "Waiting now, 2 jobs"
            assert page.evaluate("document.activeElement.textContent") == f"ml/{MARKUP}"
            assert page.locator(".findings details[open]").count() == 1

            past = reader.press("ArrowLeft").press("ArrowLeft").text("#moment")
            binds(evicts(scenario.wait(5), "hog-0", beneficiary="next-0").wait(1).delete("hog"), {"next-0": "a"})
            record()
            page.wait_for_selector(".traceevictions .point")
            assert reader.text("#moment") == past
            assert "to make room for ml/next-0" in reader.press("n").text("#explanation h3")
            assert page.locator("img").count() == 0

            reader.search("queue/idle").press("Enter")
            page.wait_for_selector("#explanation h3:has-text('Queue idle')")

            server.close()
            page.wait_for_selector("#status:has-text('Not up to date')")
            assert "ml/next" in reader.press("Escape").jobs()
