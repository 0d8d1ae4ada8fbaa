"""Rules that say what went wrong, over a log or over any stream of events."""

from lahar.replay.diagnosis.catalogue import available_rules
from lahar.replay.diagnosis.examination import DEFAULT_GRACE, Examination, diagnose, diagnose_events
from lahar.replay.diagnosis.findings import CheckResult, Diagnosis, Finding, Judgement, Need, Unchecked
from lahar.replay.diagnosis.rule import Rule, StateRule
from lahar.replay.diagnosis.scene import Scene

__all__ = [
    "DEFAULT_GRACE",
    "CheckResult",
    "Diagnosis",
    "Examination",
    "Finding",
    "Judgement",
    "Need",
    "Rule",
    "Scene",
    "StateRule",
    "Unchecked",
    "available_rules",
    "diagnose",
    "diagnose_events",
]
