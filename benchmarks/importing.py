"""Importing a large audit log, against `jq -c .` on the same file. It needs 4 GB in the temporary folder."""

import gzip
import json
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import SHARED, Figure, Run, lahar, run, side_by_side

_BUSY = SHARED / "recordings" / "busy-cluster" / "audit.log.gz"
_BUNDLED = Path(__file__).resolve().parents[1] / "logs" / "samples" / "stale-podgroup-update" / "audit.log.gz"
_SMALL, _LARGE = 200 * 2**20, 2000 * 2**20
_OWN_NAMES = re.compile(r'(?<=["/])(ml|video|prod|research|batch|transcode)(?=["/])|(?<=")(gpu|cpu)(?=-\d)')


def write_audit_log(path: Path, size: int, *, newest_first: bool = False) -> None:
    """Copies of one busy period, an hour apart, each with objects of its own."""
    text = gzip.decompress((_BUSY if _BUSY.exists() else _BUNDLED).read_bytes()).decode()
    hour = json.loads(text.partition("\n")[0])["stageTimestamp"][:13]
    text = re.sub(r"(?<=-)4[0-9a-f]{3}(?=-)", "<uid>", _OWN_NAMES.sub(r"\g<0><name>", text))
    text = re.sub(r'(?<="resourceVersion":")\d+', lambda number: f"<version>{number[0]:0>6}", text)
    copies = range(round(size / len(text)))
    with path.open("w") as out:
        for copy in reversed(copies) if newest_first else copies:
            later = f"{datetime.fromisoformat(hour) + timedelta(hours=copy):%Y-%m-%dT%H}"
            own = text.replace(hour, later).replace("<uid>", f"{copy:04x}").replace("<name>", str(copy))
            lines = own.replace("<version>", str(copy + 1)).splitlines(keepends=True)
            out.writelines(reversed(lines) if newest_first else lines)


def figures() -> Iterator[Figure]:
    if not shutil.which("jq"):
        print("Skipped: the baseline is jq, which is not installed.", file=sys.stderr)
        return
    with TemporaryDirectory() as folder:
        small, large = Path(folder, "small.log"), Path(folder, "large.log")

        def imported(audit: Path, label: object) -> Run:
            return lahar("import", audit, "--log", Path(folder, f"{audit.stem}-{label}.db"))

        write_audit_log(small, _SMALL)
        jq = run("jq", "-c", ".", small).seconds
        yield Figure("jq -c . on 200 MiB", jq, "import", imported(small, "alone").seconds, at_least=1.5)
        write_audit_log(small, _LARGE // 4)
        write_audit_log(large, _LARGE)
        (long, _), short = side_by_side(partial(imported, large, "beside"), partial(imported, small))
        yield Figure("import of 2 GiB", long, "a quarter, beside it", short, at_most=4.8)
        yield from _against_jq("oldest first", partial(imported, large, "oldest-first"), large, small)
        write_audit_log(large, _LARGE, newest_first=True)
        yield from _against_jq("newest first", partial(imported, large, "newest-first"), large, small)


def _against_jq(order: str, importing: Callable[[], Run], large: Path, small: Path) -> Iterator[Figure]:
    """jq streams, so its time on the small file scales to the large one."""
    (took, peak), jq = side_by_side(importing, lambda _: run("jq", "-c", ".", small))
    scaled = jq * large.stat().st_size / small.stat().st_size
    yield Figure("jq -c . at its rate beside it", scaled, f"import of 2 GiB, {order}", took, at_least=1.5)
    yield Figure(f"peak memory, {order}", peak, "the limit", 400, at_most=1, unit="MiB")
