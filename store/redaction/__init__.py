"""A log that can be shared: the same history under other names."""

from lahar.store.redaction.redactor import redacted_lines

__all__ = ["redacted_lines"]
