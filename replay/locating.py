"""Which log a command uses when none is named."""

import re
from pathlib import Path

from lahar.domain.errors import LaharError

_DEFAULT_NAME = re.compile(r"lahar-[0-9a-f]{10}\.db")


def default_log(digest: str) -> Path:
    """In the current folder, named after the inputs, so that the same files lead to the same log."""
    return Path(f"lahar-{digest[:10]}.db")


def only_log(folder: Path) -> Path:
    logs = sorted(path for path in folder.glob("lahar-*.db") if _DEFAULT_NAME.fullmatch(path.name))
    if len(logs) == 1:
        return logs[0]
    if not logs:
        raise LaharError("There is no log in this folder. Run `lahar replay FILES` first, or name one with --log.")
    raise LaharError(f"This folder has {len(logs)} logs. Choose one: " + ", ".join(f"--log {log}" for log in logs))
