from typing import Annotated

import typer

from lahar.cli.asking import AskedCluster, asked, live_cluster
from lahar.cli.daemon import ConfigMap, Context, VolcanoNamespace
from lahar.cli.options import At, Format, LogLocation, Namespace, Output, Uid, VolcanoVersion
from lahar.cli.terminal import print_json, say, working


def command(
    call: typer.Context,
    about: Annotated[list[str], typer.Argument(metavar="KIND NAME", help="A pod, pg, vcjob, queue or node.")],
    at: At = None,
    namespace: Namespace = None,
    uid: Uid = None,
    volcano_version: VolcanoVersion = None,
    remedies: Annotated[
        bool | None,
        typer.Option(help="Try changes that would start a waiting job. On, except in a long backlog."),
    ] = None,
    start: Annotated[bool, typer.Option("--start", help="Also say when a waiting pod or job should start.")] = False,
    log: LogLocation = None,
    kubeconfig: AskedCluster = None,
    context: Context = None,
    volcano_namespace: VolcanoNamespace = "volcano-system",
    config_map: ConfigMap = "volcano-scheduler-configmap",
    output: Output = Format.TEXT,
) -> None:
    """Explain why a pod was evicted, why a job waits, or how a queue or node stands.

    Each fact is marked observed, decided, recomputed, inferred, assumed or unknown, with where it was read.

    \b
    Example:
      lahar why pod ml/sweep-worker-3
      lahar why vcjob ml/release --at 08:49:43
      lahar why vcjob ml/release --start
      lahar why queue research
      lahar why vcjob release -n ml --kubeconfig cluster.yaml
    """
    from lahar.cli.views.why import show_explanation
    from lahar.replay.core.subjects import parse_reference
    from lahar.replay.why.explainer import Explainer

    cluster = live_cluster(call, kubeconfig, context, log, namespace, f"{volcano_namespace}/{config_map}")
    with asked(cluster or log, parse_reference(about, namespace), at, uid) as (recording, reference, snapshot):
        with working("Explaining"):
            explanation = Explainer(recording, volcano_version).explain(reference, at, uid, remedies=remedies)
        forecast = None
        if start:
            from lahar.cli.views.start import show_start
            from lahar.simulation.starts.forecaster import forecast_start

            with working("Simulating"):
                forecast = forecast_start(recording, parse_reference([explanation.subject]), at, uid, volcano_version)
        if output is Format.JSON:
            answer = {**explanation.model_dump(mode="json"), **(forecast.model_dump(mode="json") if forecast else {})}
            print_json({**answer, "unread": snapshot.unread} if snapshot else answer)
            return
        if forecast:
            show_start(forecast)
        show_explanation(explanation, cluster.kept_log if cluster else recording.log.name)
        if remedies is None and explanation.remedies_untried:
            say()
            say("No remedy was tried: in so long a backlog, that can take minutes. Add --remedies to try.", "faint")
        if snapshot and (unread := snapshot.describe_unread()):
            say()
            say(f"{unread} An administrator who asks the same may learn more.", "warning")
