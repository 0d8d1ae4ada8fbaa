"""Which log a command uses when none is named."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lahar.domain.errors import LaharError

if TYPE_CHECKING:
    from lahar.evidence.intake.sources import Location as Source
    from lahar.replay.importing.importer import ImportOptions

_DEFAULT_NAME = re.compile(r"lahar-[0-9a-f]{10}\.db")


@contextmanager
def with_default_log(
    paths: Sequence["Source"], location: str | None, options: "ImportOptions"
) -> Iterator[tuple[Sequence["Source"], str, "ImportOptions"]]:
    """Without a location, a log in the current folder that is named after the inputs and how they are read.

    Standard input can be read only once, so use the paths and options that this gives back.
    """
    from lahar.evidence.intake.inputs import digest
    from lahar.evidence.intake.sources import rereadable

    if location:
        yield paths, location, options
        return
    with rereadable(paths) as sources, rereadable([options.config] if options.config else []) as configs:
        identity = digest(sources), digest(configs), *options._replace(config=None)
        name = f"lahar-{hashlib.sha256(repr(identity).encode()).hexdigest()[:10]}.db"
        yield sources, name, options._replace(config=configs[-1] if configs else options.config)


def only_log(folder: Path) -> Path:
    logs = sorted(path for path in folder.glob("lahar-*.db") if _DEFAULT_NAME.fullmatch(path.name))
    if len(logs) == 1:
        return logs[0]
    if not logs:
        raise LaharError("There is no log in this folder. Run `lahar replay FILES` first, or name one with --log.")
    raise LaharError(f"This folder has {len(logs)} logs. Choose one: " + ", ".join(f"--log {log}" for log in logs))
