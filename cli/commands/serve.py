from typing import Annotated

import typer

from lahar.cli.daemon import (
    ConfigMap,
    Context,
    Keep,
    Kubeconfig,
    ListenAddress,
    RollAt,
    SchedulerPodSelector,
    VolcanoNamespace,
    WrittenLog,
    running,
)
from lahar.cli.options import Config


def command(
    log: WrittenLog,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    config: Config = None,
    scheduler_name: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Places pods with this schedulerName. [default: volcano]")
    ] = None,
    node_selector: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Uses only nodes with this label.")
    ] = None,
    schedule_period: Annotated[
        float, typer.Option(min=0, max=3600, metavar="SECONDS", help="The least time between two cycles.")
    ] = 1,
    lease_namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where the Lease is kept. [default: the pod's or the context's]")
    ] = None,
    lease_duration: Annotated[
        int, typer.Option(min=1, max=3600, metavar="SECONDS", help="How long a silent leader is waited for.")
    ] = 15,
    listen_address: ListenAddress = "127.0.0.1:0",
    volcano_namespace: VolcanoNamespace = "volcano-system",
    config_map: ConfigMap = "volcano-scheduler-configmap",
    scheduler_pods: SchedulerPodSelector = "app=volcano-scheduler",
    roll_at: RollAt = None,
    keep: Keep = None,
) -> None:
    """Schedule a live cluster, in place of Volcano's scheduler.

    It stands by while Volcano's scheduler runs, and follows Volcano's ConfigMap unless --config names a file.
    Replicas that share a PostgreSQL log elect a leader.

    \b
    Example:
      lahar serve --kubeconfig cluster.yaml --config scheduler.yaml --log scheduler.db
    """
    with running() as stop:
        from lahar.cluster.credentials import Access
        from lahar.cluster.rolling import read_retention
        from lahar.cluster.selectors import read_scope
        from lahar.cluster.serving import ServeOptions, serve

        scope = read_scope(scheduler_name or (), node_selector or ())
        options = ServeOptions(
            config,
            scope,
            schedule_period,
            lease_namespace,
            lease_duration,
            listen_address,
            volcano_namespace,
            config_map,
            scheduler_pods,
            read_retention(roll_at, keep),
        )
        serve(Access(kubeconfig, context), log, options, stop)
