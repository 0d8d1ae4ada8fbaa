"""Why jobs wait. Every command takes its answer from here, so they all name the same cause."""

from lahar.replay.causes.cause import Cause, Confidence
from lahar.replay.causes.finder import CauseFinder
from lahar.replay.causes.waits import WaitingJob, waits

__all__ = ["Cause", "CauseFinder", "Confidence", "WaitingJob", "waits"]
