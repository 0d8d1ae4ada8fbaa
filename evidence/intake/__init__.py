"""From a user's bytes to records: sources, containers, text, blocks and wrappers, each recognised by content."""

from lahar.evidence.intake.inputs import ACCEPTED, Input, digest, open_inputs
from lahar.evidence.intake.sources import Location, Source, rereadable

__all__ = [
    "ACCEPTED",
    "Input",
    "Location",
    "Source",
    "digest",
    "open_inputs",
    "rereadable",
]
