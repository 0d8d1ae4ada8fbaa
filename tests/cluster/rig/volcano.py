"""Volcano's own scheduler, from the folder $VOLCANO_BIN, with the CRDs in $VOLCANO_CRDS (config/crd/volcano/bases)."""

import os
from pathlib import Path

from tests.cluster.rig.daemons import Daemon
from tests.cluster.rig.programs import MissingProgram


def volcano_folders():
    programs, crds = os.environ.get("VOLCANO_BIN"), os.environ.get("VOLCANO_CRDS")
    if not (programs and Path(programs, "vc-scheduler").is_file()):
        raise MissingProgram("vc-scheduler is not in $VOLCANO_BIN")
    if not (crds and Path(crds).is_dir()):
        raise MissingProgram("$VOLCANO_CRDS does not name Volcano's folder config/crd/volcano/bases")
    return Path(programs), Path(crds)


def install_volcano_crds(plane):
    """Its scheduler waits for ever unless all are there. This deletes every queue, PodGroup and job."""
    crds = volcano_folders()[1]
    for kind in "Queue", "PodGroup", "Job":
        plane.uninstall(kind)
    plane.kubectl("create", "-f", crds)
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")


def start_volcano_scheduler(plane, config, *flags):
    """It opens no port unless a flag turns on metrics or health checks, and then only on loopback."""
    (folder := plane.folder / "volcano").mkdir(exist_ok=True)
    (folder / "scheduler.yaml").write_text(config)
    command = [
        *("env", f"DEBUG_SOCKET_DIR={plane.folder}", volcano_folders()[0] / "vc-scheduler"),
        *("--logtostderr", "--leader-elect=false", "--cache-dumper=false"),
        *("--listen-address=127.0.0.1:0", "--healthz-address=127.0.0.1:0"),
        *(f"--scheduler-conf={folder / 'scheduler.yaml'}", f"--kubeconfig={plane.kubeconfig('admin')}", *flags),
    ]
    return Daemon(command, plane.folder / "vc-scheduler.out")
