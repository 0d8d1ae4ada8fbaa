from typing import Annotated

import typer

from lahar.cli.options import At, Format, LogLocation, Namespace, Output, Uid, VolcanoVersion, reading
from lahar.cli.terminal import print_json


def command(
    about: Annotated[list[str], typer.Argument(metavar="KIND NAME", help="A pod, pg, vcjob, queue or node.")],
    at: At = None,
    namespace: Namespace = None,
    uid: Uid = None,
    volcano_version: VolcanoVersion = None,
    log: LogLocation = None,
    output: Output = Format.TEXT,
) -> None:
    """Explain why a pod was evicted, why a job waits, or how a queue or node stands.

    Each fact is marked observed, decided, recomputed, inferred, assumed or unknown, with where it was read.

    \b
    Example:
      lahar why pod ml/sweep-worker-3
      lahar why vcjob ml/release --at 08:49:43
      lahar why queue research
    """
    from lahar.cli.views.why import show_explanation
    from lahar.replay.core.subjects import parse_reference
    from lahar.replay.why.explainer import explain, part_about

    reference = parse_reference(about, namespace)
    with reading(log, finds_part=True) as whole, part_about(whole, reference, at, uid) as recording:
        explanation = explain(recording, reference, at, uid, volcano_version)
    if output is Format.JSON:
        print_json(explanation)
    else:
        show_explanation(explanation, recording.log.name)
