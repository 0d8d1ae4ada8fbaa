"""What `lint` answers with."""

from lahar.replay.core.answer import Answer

CHECKS = (
    "syntax",
    "duplicate",
    "unknown-field",
    "invalid",
    "quantity",
    "unknown-resource",
    "missing-reference",
    "never-fits",
)
"""Those that only `lint` has. The rest are rules of `diagnose`."""


class Problem(Answer):
    rule: str
    file: str
    line: int
    summary: str
    remedy: str


class SkippedFile(Answer):
    file: str
    reason: str


class LintResult(Answer):
    problems: tuple[Problem, ...]
    """In order of file and line."""
    warnings: tuple[Problem, ...]
    """What may well be meant, or may pass. They fail nothing."""
    objects: int
    """How many manifests and configs were checked. Unrelated kinds do not count."""
    release: str | None
    skipped: tuple[SkippedFile, ...]
    unchecked: tuple[str, ...]
    """What could not be checked without more of the cluster, or without the release."""

    @property
    def exit_code(self) -> int:
        return 1 if self.problems else 0
