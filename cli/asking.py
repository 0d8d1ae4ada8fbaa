"""Where `why` gets its evidence: a log, or a snapshot of a live cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from lahar.cli import kubectl
from lahar.cli.options import reading
from lahar.cli.terminal import working
from lahar.domain.errors import LaharError

if TYPE_CHECKING:
    from lahar.cluster.snapshot import ClusterSnapshot
    from lahar.replay.core.recording import Recording
    from lahar.replay.core.subjects import Reference

AskedCluster = Annotated[
    str | None,
    typer.Option("--kubeconfig", metavar="FILE", help="Asks this cluster, and keeps no log unless --log names one."),
]


class LiveCluster(NamedTuple):
    kubeconfig: str | None
    context: str | None
    kept_log: str | None
    namespace: str | None
    config_map: str


def live_cluster(
    command: typer.Context,
    kubeconfig: str | None,
    context: str | None,
    log: str | None,
    namespace: str | None,
    config_map: str,
) -> LiveCluster | None:
    """None when the question is for a log. LAHAR_LOG names one to read, and never one to write a snapshot into."""
    source = command.get_parameter_source("log")
    log = log if source and source.name == "COMMANDLINE" else None
    is_plugin = command.find_root().info_name == kubectl.PROGRAM
    if not (kubeconfig or context or (is_plugin and not log)):
        return None
    return LiveCluster(
        kubeconfig or (kubectl.default_kubeconfig() if is_plugin else None), context, log, namespace, config_map
    )


@contextmanager
def asked(
    source: LiveCluster | str | None, reference: "Reference", at: str | None, uid: str | None
) -> Iterator[tuple["Recording", "Reference", "ClusterSnapshot | None"]]:
    if isinstance(source, LiveCluster):
        with _snapshot_of(source, reference, at) as found:
            yield found
        return
    from lahar.replay.why.explainer import part_about

    with reading(source, finds_part=True) as whole, part_about(whole, reference, at, uid) as recording:
        yield recording, reference, None


@contextmanager
def _snapshot_of(
    cluster: LiveCluster, reference: "Reference", at: str | None
) -> Iterator[tuple["Recording", "Reference", "ClusterSnapshot"]]:
    """The reference comes back with its namespace. A log is kept only if the question had an answer."""
    from lahar.store.errors import MissingExtra

    if at:
        raise LaharError("A snapshot shows only the present, so --at needs a log.", "lahar record --log incident.db")
    if not find_spec("kubernetes"):
        raise MissingExtra("Asking a cluster", "cluster", "kubernetes is not installed")
    from lahar.cluster.snapshot import require_empty, take_snapshot
    from lahar.domain.kinds import NAMESPACED
    from lahar.replay.core.recording import Recording
    from lahar.store.log import Log

    if cluster.kept_log and ("://" in cluster.kept_log or Path(cluster.kept_log).exists()):
        with Log.open(cluster.kept_log, create=True) as kept:
            require_empty(kept)
    with Log.temporary() as log:
        with working("Reading the cluster"):
            snapshot = take_snapshot(
                log, cluster.kubeconfig, cluster.context, cluster.namespace, reference, cluster.config_map
            )
        kind, name = reference
        if name and kind in NAMESPACED and "/" not in name:
            reference = reference._replace(name=(name := f"{snapshot.namespace}/{name}"))
        with Recording(log) as recording:
            try:
                yield recording, reference, snapshot
            except LaharError as error:
                raise (snapshot.absence(kind, name) if name else None) or error from None
        if cluster.kept_log:
            with Log.open(cluster.kept_log, create=True) as kept:
                kept.append((entry.event for entry in log.read()), after=0)
