"""Faults in what a user supplied. Anything else that is raised is a bug in Lahar."""


class LaharError(Exception):
    """Bad usage or input. The message names the cause; `command`, if there is one, is what to run instead."""

    def __init__(self, message: str, command: str | None = None) -> None:
        super().__init__(f"{message}\n  {command}" if command else message)
        self.message, self.command = message, command


class InputError(LaharError):
    """A fault at a known place in an input."""

    def __init__(self, file: str, line: int | None, cause: str, command: str | None = None) -> None:
        super().__init__(f"{file}: {cause}" if line is None else f"{file}:{line}: {cause}", command)
        self.file, self.line, self.cause = file, line, cause
