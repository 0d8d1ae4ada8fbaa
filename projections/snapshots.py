"""Whole-cluster snapshots, which bound the cost of time travel."""

import zlib
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from lahar.domain.cluster import Cluster
from lahar.projections.table import Table

MIN_INTERVAL = 10_000


class Snapshot(NamedTuple):
    position: int
    cluster: bytes
    """Compressed JSON."""


SNAPSHOTS = Table("snapshots", Snapshot)


def is_due(cluster: Cluster, last: int) -> bool:
    """Never more often than the cluster's size allows, so that snapshots grow no faster than the log."""
    since = cluster.position - last
    return since >= MIN_INTERVAL and since >= 3 * (len(cluster.tasks) + len(cluster.groups) + len(cluster.nodes))


def take(cluster: Cluster) -> Snapshot:
    return Snapshot(cluster.position, zlib.compress(_adapter().dump_json(cluster, exclude_defaults=True), 1))


def restore(snapshot: Snapshot) -> Cluster:
    """Raises ValueError for a damaged one."""
    try:
        return _adapter().validate_json(zlib.decompress(snapshot.cluster))
    except (zlib.error, TypeError) as error:
        raise ValueError(f"the snapshot at {snapshot.position} is damaged") from error


@cache
def _adapter() -> TypeAdapter[Cluster]:
    return TypeAdapter(Cluster)
