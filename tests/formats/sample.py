"""Writes the sample of the present format, once, when that format is released: `python -m tests.formats.sample`."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import Phase, find, settings

from lahar.domain.events.decisions import DECISIONS, CycleDecided
from lahar.domain.events.registry import TOPICS
from lahar.store.format import FORMAT_VERSION
from lahar.store.log import Log
from tests.histories import events_of
from tests.support import EVERY_KIND, lahar, lahar_json

_HERE = Path(__file__).parent
CLOSING = {"evidence.log-rolled-over.v1", "scheduler.marked-hypothetical.v1"}
"""Left out, since nothing can be appended to a log that holds one."""
_FIRST_FOUND = settings(derandomize=True, database=None, phases=[Phase.generate])


def write_sample(folder):
    """The first format's incident, then an object of every kind, then an arbitrary event of each topic that is left."""
    folder.mkdir()
    with TemporaryDirectory() as scratch:
        path, whole = Path(scratch) / "log.db", Path(scratch) / "whole.db"
        lahar_json("import", _HERE / "v1" / "export.jsonl.gz", "--log", path)
        lahar_json("import", EVERY_KIND, "--log", path)
        with Log.open(path) as log:
            held, dated = {*CLOSING, *(entry.event.topic for entry in log.read())}, {"occurred_at": log.head.logged_at}
            rest = [_example(each).model_copy(update=dated) for topic, each in TOPICS.items() if topic not in held]
            # A cycle of no known version comes first, so that `verify` leaves the decisions after it unchecked.
            cycle = _example(CycleDecided).model_copy(update={**dated, "decisions": len(DECISIONS)})
            log.append([cycle, *(each for each in rest if not isinstance(each, CycleDecided))], after=log.head.position)
        answers = {command: lahar_json(command, "--log", path) for command in ("events", "state")}
        answers["head"] = lahar_json("verify", "--log", path)["head"]
        with closing(sqlite3.connect(path)) as database, closing(sqlite3.connect(whole)) as copy:
            database.backup(copy)
        files = {
            "log.db.gz": whole.read_bytes(),
            "export.jsonl.gz": lahar("export", "--log", path).out.encode(),
            "answers.json.gz": json.dumps(answers).encode(),
        }
    for name, content in files.items():
        (folder / name).write_bytes(gzip.compress(content, mtime=0))


def _example(event_type):
    return find(events_of(event_type), lambda _: True, settings=_FIRST_FOUND)


if __name__ == "__main__":
    write_sample(_HERE / f"v{FORMAT_VERSION}")
