from lahar.domain.events.writes import StatusWriteRejected
from lahar.replay.diagnosis import diagnose_events


def test_one_refused_write_is_enough():
    refused = StatusWriteRejected(
        uid="u", name="ml/a", occurred_at=1, about="podgroup", cause="deleted", by_scheduler=True
    )
    (finding,) = diagnose_events([refused]).findings
    assert (finding.rule, finding.verdict, finding.subject) == ("write-to-deleted", "defect", "podgroup/ml/a")
    assert "No decision was harmed" in finding.summary
