# ruff: noqa: F405
"""An event-sourced batch scheduler that speaks Volcano's API, and a flight recorder for Volcano clusters.

The names below are loaded on first use, so that importing any one module does not load them all.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "ImportOptions",
    "LaharError",
    "Log",
    "Recording",
    "Reference",
    "diagnose",
    "evictions",
    "explain",
    "export_lines",
    "import_evidence",
    "redacted_lines",
    "replay_incident",
    "schedule",
    "select_events",
    "simulate",
    "state_at",
    "verify",
    "whatif",
]

if TYPE_CHECKING:
    from lahar._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'lahar' has no attribute {name!r}")
        return getattr(import_module("lahar._public"), name)
