"""`kubectl lahar`: kubectl runs any program on PATH that is called kubectl-lahar."""

import os
from pathlib import Path

PROGRAM = "kubectl lahar"


def default_kubeconfig() -> str | None:
    """kubectl's order: KUBECONFIG, then ~/.kube/config. None stands for the pod's service account."""
    home = Path.home() / ".kube" / "config"
    is_in_a_pod = bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
    return os.environ.get("KUBECONFIG") or (None if is_in_a_pod and not home.exists() else str(home))


def main() -> None:
    """It offers only the command that reads, since a context that happens to be current is no cluster to schedule."""
    from lahar.cli.main import run

    run(["why"], PROGRAM)
