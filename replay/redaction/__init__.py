"""A log that can be shared: the same history under other names."""

from lahar.replay.redaction.redactor import redacted_lines

__all__ = ["redacted_lines"]
