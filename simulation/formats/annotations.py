"""The `lahar/` annotations that turn manifests into a workload."""

import re
from collections.abc import Mapping
from datetime import timedelta
from difflib import get_close_matches

import durationpy

from lahar.domain.instants import Duration, parse_duration
from lahar.evidence.kubernetes.fields import Json, boolean, integer, mapping, text
from lahar.simulation.workload import Run

SUBMIT_AFTER = "lahar/submit-after"
DELETE_AFTER = "lahar/delete-after"
ACTION = "lahar/action"
EXIT_CODE = "lahar/exit-code"
MID_CYCLE = "lahar/mid-cycle"

_MEANT_FOR_US = re.compile(r"lahar(\.[a-z]+)?/", re.IGNORECASE)
_DURATIONS = {"duration": "lahar/duration", "start_up": "lahar/start-up", "shut_down": "lahar/shut-down"}
_COUNTS = {"exit_code": EXIT_CODE, "failed_binds": "lahar/failed-binds"}
_RECREATED = "lahar/recreated"
_KNOWN = (SUBMIT_AFTER, DELETE_AFTER, ACTION, MID_CYCLE, *_DURATIONS.values(), *_COUNTS.values(), _RECREATED)


def own_annotations(manifest: Json) -> Json:
    """Raises ValueError for one that we do not know: a misspelt duration would make a pod run for ever."""
    metadata = mapping(manifest, "metadata")
    for key in (*metadata, *mapping(metadata, "labels")):
        if key in _KNOWN:
            raise ValueError(f"{key} belongs under metadata.annotations")
    ours = {key: value for key, value in mapping(metadata, "annotations").items() if _MEANT_FOR_US.match(str(key))}
    for key in ours:
        if key not in _KNOWN:
            nearest = get_close_matches(key, _KNOWN, n=1, cutoff=0)[0]
            raise ValueError(f"{key[:60]} is not an annotation of Lahar's. Did you mean {nearest}?")
    return ours


def duration_in(annotations: Json, key: str) -> Duration | None:
    if key not in annotations:
        return None
    try:
        return parse_duration(text(annotations, key).strip()[:100])
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def count_in(annotations: Json, key: str) -> int:
    if not 0 <= (count := integer(annotations, key)) <= 10_000:
        raise ValueError(f"{key} must be between 0 and 10000")
    return count


def read_run(annotations: Json, *, recreated: bool = False) -> Run:
    return Run(
        duration=duration_in(annotations, _DURATIONS["duration"]),
        start_up=duration_in(annotations, _DURATIONS["start_up"]),
        shut_down=duration_in(annotations, _DURATIONS["shut_down"]),
        exit_code=count_in(annotations, EXIT_CODE),
        failed_binds=count_in(annotations, _COUNTS["failed_binds"]),
        recreated=boolean(annotations, _RECREATED, recreated),
    )


def write_run(run: Run, *, recreated: bool = False) -> Mapping[str, str]:
    fields = run._asdict()
    return {
        **{key: go_duration(fields[name]) for name, key in _DURATIONS.items() if fields[name] is not None},
        **{key: str(fields[name]) for name, key in _COUNTS.items() if fields[name]},
        **({_RECREATED: str(run.recreated).lower()} if run.recreated != recreated else {}),
    }


def go_duration(duration: Duration) -> str:
    return str(durationpy.to_str(timedelta(microseconds=duration)))
