"""The smallest change that would let a waiting job start, confirmed by running the scheduler with it."""

from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.changes import SETTINGS, Change, ChangeKind, Remedy
from lahar.replay.remedies.search import find_remedies, known_remedy
from lahar.replay.remedies.trials import TrialResult

__all__ = ["SETTINGS", "Change", "ChangeKind", "Remedy", "Sandbox", "TrialResult", "find_remedies", "known_remedy"]
