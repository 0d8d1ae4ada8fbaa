"""Kinds, names and UIDs."""

import hashlib
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal[
    "vcjob", "podgroup", "pod", "queue", "node", "priorityclass", "pdb", "resourcequota", "hypernode",
    "pvc", "pv", "storageclass", "csinode", "csidriver", "csistoragecapacity",
    "deviceclass", "resourceslice", "resourceclaim", "resourceclaimtemplate",
    "workload", "policy", "scheduler", "evidence",
]  # fmt: skip
"""The last four are streams of Lahar's own. `domain.kinds` describes the rest."""

UNNAMED = "(unnamed)"
"""The name of a pod or PodGroup whose Event was pasted without it. No real object can be called so."""

_DERIVED = "derived:"


def derived_uid(kind: Kind, name: str, incarnation: int = 0) -> str:
    """A stable identity for an object whose evidence has no UID. It holds no trace of the name."""
    return _DERIVED + hashlib.blake2b(f"{kind}/{name}/{incarnation}".encode(), digest_size=10).hexdigest()


def is_derived(uid: str) -> bool:
    return uid.startswith(_DERIVED)


def subject(kind: Kind, name: str) -> str:
    return f"{kind}/{name}"


def namespace_of(name: str) -> str:
    return name.rpartition("/")[0]


def bare_name(name: str) -> str:
    return name.rpartition("/")[2]
