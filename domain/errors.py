"""Faults in what a user supplied. Anything else that is raised is a bug in Lahar."""


class LaharError(Exception):
    """Bad usage or input. The message names the cause and, where there is one, the remedy."""


class InputError(LaharError):
    """A fault at a known place in an input."""

    def __init__(self, file: str, line: int | None, cause: str) -> None:
        super().__init__(f"{file}: {cause}" if line is None else f"{file}:{line}: {cause}")
        self.file, self.line, self.cause = file, line, cause
