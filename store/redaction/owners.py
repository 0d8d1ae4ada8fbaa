"""Whose each word of a log is, so that one team can be shown an answer without the names of another.

As in a redacted export, a text is taken to be private unless it is declared public.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.identity import Kind, bare_name, namespace_of
from lahar.domain.policy import Policy
from lahar.domain.value import Value
from lahar.store.redaction import public
from lahar.store.redaction.fields import fields_of
from lahar.store.redaction.messages import public_offsets
from lahar.store.redaction.pseudonyms import uuids_in

WORD = re.compile(r"\w(?:[\w.@/-]*\w)?")
EVERYONE, NOBODY = "*", "?"
"""Any other owner is a namespace, or a queue as `queue/NAME`."""

SHARED_KINDS: frozenset[Kind] = frozenset(
    ("node", "hypernode", "priorityclass", "storageclass", "csidriver", "csinode", "deviceclass", "resourceslice")
)
"""What belongs to no team. A kind that is neither here nor in a namespace is hidden from all of them."""

_NO_ONES = re.compile(
    "|".join(
        (*public.PLAIN_WORDS, "podgroup|vcjob|default|root|kube-system|volcano(?:-system|-scheduler.*)?|deviceclass/.*")
    )
)
_TELLING = re.compile(r"[^\W\d]|\d{5}")
_QUALIFIED = re.compile(r"[a-z0-9-]+/[\w.-]+")


class OwnedWord(NamedTuple):
    word: str
    """`NAME/` stands for a namespace, and `queue/NAME/` for the use of a queue."""
    owner: str
    is_name: bool
    """Of an object or a user. The rest are labels, roles and the like."""


def owned_words(event: Event) -> Iterator[OwnedWord]:
    """Only an object's identity and spec make a word its owner's. What else is said of it may be about others."""
    owner, spec = _owner(event), getattr(event, "spec", None)
    if namespace := namespace_of(event.name):
        yield OwnedWord(f"{namespace}/", owner, True)
        yield from _words(namespace, owner, is_name=True)
    if owner != NOBODY or event.kind not in ("policy", "scheduler", "evidence"):
        yield from _names(event.name, owner)
        yield from _words(event.uid, owner, is_name=False)
    for part in public.ROLES.split(event.actor or "")[::2]:
        yield from _words(part, owner, is_name=True)
    for queue in filter(None, (getattr(spec, "queue", None), getattr(spec, "parent", None))):
        yield OwnedWord(f"queue/{queue}/", owner, True)
        yield from _words(queue, f"queue/{queue}", is_name=True)
    for field, text in _texts(spec):
        if field == "Owner.name" or (namespace and namespace_of(text) == namespace):
            yield from _names(text, owner)
        else:
            yield from _words(text, owner, is_name=False)
    for field, text in _texts(event, without=("spec", "name", "uid", "actor", "sources")):
        yield from _mentions(text, is_message=field.endswith(".message")) if "/" in text else ()


def _owner(event: Event) -> str:
    if event.kind == "queue":
        return f"queue/{event.name}"
    return namespace_of(event.name) or (EVERYONE if event.kind in SHARED_KINDS else NOBODY)


def _names(name: str, owner: str) -> Iterator[OwnedWord]:
    """A PodGroup also goes by the name of its job."""
    bare = bare_name(name)
    for each in bare, *(bare.removesuffix(f"-{uuid}") for uuid in uuids_in(bare)):
        yield from _words(each, owner, is_name=True)


def _mentions(text: str, *, is_message: bool) -> Iterator[OwnedWord]:
    """An object that has no event of its own, such as the beneficiary in a scheduler's log, is its namespace's."""
    kept = public_offsets(text) if is_message else set()
    for found in WORD.finditer(text):
        if _QUALIFIED.fullmatch(name := found[0]) and not kept.issuperset(range(*found.span())):
            words = list(_words(name, namespace_of(name), is_name=False))
            yield from words
            yield from _names(name, namespace_of(name)) if words and not is_message else ()


def _words(text: str, owner: str, *, is_name: bool) -> Iterator[OwnedWord]:
    for word in WORD.findall(text):
        if _TELLING.search(word) and not (_NO_ONES.fullmatch(word) or public.WHOLE.fullmatch(word)):
            yield OwnedWord(word, owner, is_name)


def _texts(value: Any, field: str = "", without: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each with the field that it stands in."""
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, Value) and not isinstance(value, Policy):
        for name, declared_as, default, choices in fields_of(type(value)):
            inner = getattr(value, name)
            if (
                inner
                and inner != default
                and not (name in without or inner in choices or declared_as in public.OWN_WORDS)
            ):
                yield from _texts(inner, declared_as)
    elif isinstance(value, Mapping | tuple | list):
        for inner in value.items() if isinstance(value, Mapping) else value:
            yield from _texts(inner, field)
