from typing import Annotated

import typer

from lahar.cli.daemon import (
    ConfigMap,
    Context,
    Keep,
    Kubeconfig,
    RollAt,
    SchedulerPodSelector,
    VolcanoNamespace,
    WrittenLog,
    running,
)
from lahar.cli.options import Format, Output
from lahar.cli.terminal import print_json, say, suggest


def command(
    log: WrittenLog,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    once: Annotated[bool, typer.Option("--once", help="Takes a snapshot, and exits.")] = False,
    follow_log: Annotated[bool, typer.Option(help="Follows the log of Volcano's scheduler too.")] = True,
    volcano_namespace: VolcanoNamespace = "volcano-system",
    config_map: ConfigMap = "volcano-scheduler-configmap",
    scheduler_pods: SchedulerPodSelector = "app=volcano-scheduler",
    roll_at: RollAt = None,
    keep: Keep = None,
    listen_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serves /healthz and /metrics there.")
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Record a live cluster. It only reads, and other commands can read the log while it grows.

    Run again on the same log, it carries on where it stopped.

    \b
    Example:
      lahar record --kubeconfig cluster.yaml --log flight.db
    """
    with running() as stop:
        from lahar.cluster.credentials import Access
        from lahar.cluster.recording import RecordOptions, record
        from lahar.cluster.rolling import read_retention
        from lahar.cluster.selectors import read_selector
        from lahar.cluster.volcano_log import SchedulerPods
        from lahar.domain.constraints import Selector
        from lahar.domain.units import counted

        pods = (
            SchedulerPods(volcano_namespace, Selector(requirements=read_selector([scheduler_pods])))
            if follow_log
            else None
        )
        retention = read_retention(roll_at, keep)
        options = RecordOptions(once, f"{volcano_namespace}/{config_map}", pods, retention, listen_address)
        recorded = record(Access(kubeconfig, context), log, options, stop)
    if output is Format.JSON:
        print_json(recorded._asdict())
    else:
        say(f"Recorded {counted(recorded.events, 'event')} into {recorded.log}.")
        suggest("lahar", "diagnose", "--log", recorded.log)
