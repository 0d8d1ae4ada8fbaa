"""Finding the servers' programs, and waiting for what they do."""

import os
import shutil
import socket
import time
from pathlib import Path

PATIENCE = 120

_FOLDER_VARIABLES = {
    "kube-apiserver": "K8S_BIN",
    "kubectl": "K8S_BIN",
    "etcd": "ETCD_BIN",
    "promtool": "PROMTOOL_BIN",
    "initdb": "PG_BIN",
    "postgres": "PG_BIN",
}


class MissingProgram(Exception):
    pass


def program(name):
    variable = _FOLDER_VARIABLES.get(name)
    if found := shutil.which(name, path=os.environ.get(variable or "")) or shutil.which(name):
        return Path(found)
    raise MissingProgram(f"{name} is not on PATH" + (f" or in ${variable}" if variable else ""))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, what, seconds=PATIENCE, every=0.1):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(every)
    return value


def cpu_seconds(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
