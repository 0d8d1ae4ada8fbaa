"""The codes that say why a job waits."""

from typing import Literal, TypeAlias

CauseCode: TypeAlias = Literal[
    "queue-capability",
    "queue-share",
    "queue-closed",
    "queue-missing",
    "admission",
    "resource-quota",
    "gang-incomplete",
    "podgroup-missing",
    "scheduling-gate",
    "node-resources",
    "node-selector",
    "taint",
    "pod-affinity",
    "topology-spread",
    "host-port",
    "nodegroup",
    "volume",
    "device",
    "topology",
    "victims-terminating",
    "passed-over",
    "config",
    "other-scheduler",
    "bind-refused",
    "plugin",
    "unknown",
    "none",
]
"""`plugin` is for the refusal of an installed plugin that names no other cause."""
