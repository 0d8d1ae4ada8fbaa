"""Answers as one team may see them.

Answers are worked out on the whole cluster, so that they are the same for everybody. Then every text in them is
rewritten, whichever field it stands in. A word that the log has only from other teams becomes a pseudonym.
"""

import dataclasses
import hmac
import json
import re
import secrets
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.identity import namespace_of
from lahar.domain.specs import DEFAULT_QUEUE
from lahar.projections.words import WordsFold
from lahar.replay.core.recording import Recording
from lahar.store.redaction.fields import choices_of
from lahar.store.redaction.owners import EVERYONE, SHARED_KINDS, WORD

_KEY = secrets.token_bytes(32)
"""Without it, a guess could be tested on a pseudonym."""
_CODES = ("rule", "gate", "action")
"""Fields that hold Lahar's or Volcano's own words. A job with such a name must not change them."""
_T = TypeVar("_T")


def namespaces_in(recording: Recording) -> frozenset[str]:
    rows = recording.query(WordsFold, "SELECT owner FROM scopes WHERE word = owner || '/'")
    return frozenset(row["owner"] for row in rows)


class Screen:
    """For one request. It shows these namespaces, the queues that they use, and what belongs to no team."""

    def __init__(self, recording: Recording, namespaces: frozenset[str]) -> None:
        self._recording, self._namespaces = recording, namespaces
        self._others = namespaces_in(recording) - namespaces
        self._owners = {EVERYONE, *namespaces, f"queue/{ROOT}", f"queue/{DEFAULT_QUEUE}"}
        uses = recording.query(WordsFold, "SELECT word, owner FROM scopes WHERE word LIKE 'queue/%/'")
        while further := {use["word"][:-1] for use in uses if use["owner"] in self._owners} - self._owners:
            self._owners |= further
        self._texts: dict[str, str] = {}
        self._verdicts: dict[tuple[str, bool], bool] = {}

    def shows(self, subject: str) -> bool:
        """Whether it may be asked about. `subject` is KIND/NAME."""
        kind, _, name = subject.partition("/")
        if kind == "queue":
            return subject in self._owners
        return kind in SHARED_KINDS or (name if kind == "namespace" else namespace_of(name)) in self._namespaces

    def hide(self, value: _T) -> _T:
        """A copy. Raises TypeError for a value that it cannot see into."""
        hidden: _T = self._value(value, ())
        return hidden

    def _value(self, value: Any, choices: tuple[object, ...]) -> Any:
        if isinstance(value, str):
            return value if value in choices else self._text(value)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, BaseModel):
            return value.model_copy(update=self._fields(value, [*type(value).model_fields, *(value.model_extra or ())]))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.replace(value, **self._fields(value, [each.name for each in dataclasses.fields(value)]))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(**self._fields(value, value._fields))
        if isinstance(value, Mapping):
            return {self._value(key, choices): self._value(each, choices) for key, each in value.items()}
        if isinstance(value, tuple | list | set | frozenset):
            return type(value)(self._value(each, choices) for each in value)
        raise TypeError(f"names cannot be hidden in a {type(value).__name__}")

    def _fields(self, value: Any, names: Any) -> dict[str, Any]:
        model: type = type(value)
        choices, found = _choices_in(model), {name: getattr(value, name) for name in names}
        return {
            name: each if name in _CODES and isinstance(each, str) else self._value(each, choices.get(name, ()))
            for name, each in found.items()
        }

    def _text(self, text: str) -> str:
        if text not in self._texts:
            self._texts[text] = WORD.sub(self._word, text)
        return self._texts[text]

    def _word(self, found: re.Match[str]) -> str:
        word, around = found[0], found.string[max(found.start() - 1, 0) : found.end() + 1]
        parts = word.split("/")
        # In pod/ml/train the namespace comes second, even if some namespace is called pod.
        for index in sorted(range(len(parts) - 1), reverse=True):
            if parts[index] in self._others:
                return "/".join((*map(self._part, parts[:index]), "hidden", _pseudonym("/".join(parts[index:]))))
            if parts[index] in self._namespaces and index == len(parts) - 2:
                return "/".join((*map(self._part, parts[:index]), *parts[index:]))
        for index in range(len(parts) - 1):
            if self._is_hidden("/".join(parts[index:]), is_label=True):
                return "/".join((*map(self._part, parts[:index]), "hidden", _pseudonym("/".join(parts[index:]))))
        return "/".join(self._part(part, is_label="=" in around) for part in parts)

    def _part(self, word: str, is_label: bool = False) -> str:
        return f"hidden-{_pseudonym(word)}" if self._is_hidden(word, is_label) else word

    def _is_hidden(self, word: str, is_label: bool) -> bool:
        if (word, is_label) not in self._verdicts:
            self._verdicts[word, is_label] = self._judge(word, is_label)
        return self._verdicts[word, is_label]

    def _judge(self, word: str, is_label: bool) -> bool:
        """The longest known name that it starts with decides, since pods that do not exist yet are named after jobs."""
        starts = [word, *(word[: dash.start()] for dash in reversed(list(re.finditer("[-._]", word))))]
        if word[0].isupper():
            starts += [start[0].lower() + start[1:] for start in starts]
        sql = "SELECT word, owner, is_name FROM words WHERE word IN (SELECT value FROM json_each(?))"
        rows = self._recording.query(WordsFold, sql, [json.dumps(starts)])
        for start in starts:
            known = [row for row in rows if row["word"] == start]
            names = [row for row in known if row["is_name"]]
            # Labels are often plain words, such as app and release, which the sentences use too.
            if deciding := names or (known if start == word and (is_label or not word.isalpha()) else []):
                return not any(row["owner"] in self._owners for row in deciding)
        return False


def _pseudonym(name: str) -> str:
    return hmac.digest(_KEY, name.encode(), "sha256").hex()[:10]


@cache
def _choices_in(model: type) -> dict[str, tuple[object, ...]]:
    is_model = issubclass(model, BaseModel)
    hints = {name: each.annotation for name, each in model.model_fields.items()} if is_model else get_type_hints(model)  # type: ignore[attr-defined]
    return {name: tuple(choices_of(hint)) for name, hint in hints.items()}
