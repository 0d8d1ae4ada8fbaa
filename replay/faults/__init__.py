"""Known faults of Volcano: the catalogue in faults.toml, and the triggers that find each in evidence."""

from lahar.replay.faults.entries import Fault, FaultMatch, known_faults

__all__ = ["Fault", "FaultMatch", "known_faults"]
