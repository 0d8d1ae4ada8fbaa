"""The report of a real Volcano's busy minute and a half, with no time for explanations."""

from tests.support import SHARED, lahar_json, needs_shared


@needs_shared
def test_it_opens_on_the_queue_furthest_below_its_share(reading, tmp_path):
    log, page = tmp_path / "log.db", tmp_path / "page.html"
    lahar_json("import", SHARED / "recordings-1.15" / "busy", "--log", log)
    lahar_json("report", page, "--log", log, "--explain", "0")
    with reading(page) as reader:
        assert reader.text(".impact p").startswith("Queue prod (since 06:17:48): up to 20 GPUs below its share")
        assert "at 06:17:49" in reader.text(".findings .defect")
        assert all(part in reader.text("#explanation") for part in ("ml/train-11", "queue-share", "To start it"))
        assert reader.text(".labels .queue").startswith("queue prod")
        assert "queue root" not in reader.text(".labels")
        reader.search("pod/ml/train-26-worker-3 ").press("Enter")
        assert reader.text("#explanation h2").startswith("ml/train-26: waiting")
        reader.visit(width=390).follow(".labels", "ml/train-22")
        assert reader.text("#explanation .parties") == "Victim: ml/train-22 · For: ml/train-27"
        assert reader.sees("#explanation .parties")
