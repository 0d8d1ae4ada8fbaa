"""Redaction of every text in every event. A text is taken for a name unless its field is declared as something else."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from lahar.domain.constraints import Requirement
from lahar.domain.events.base import Entry, Event
from lahar.domain.events.decisions import DECISIONS, CycleDecided
from lahar.domain.gangs import ROLLBACK
from lahar.domain.policy import ACTIONS, Policy
from lahar.domain.reasons import PluginRefused, Reason, UnregisteredReason
from lahar.domain.resources import is_gpu
from lahar.domain.specs import NodeSpec
from lahar.domain.topology import HyperNodeMember
from lahar.domain.value import Value
from lahar.domain.vgpu import VGpuOptions
from lahar.store.export import lines_of
from lahar.store.log import Log
from lahar.store.redaction import public
from lahar.store.redaction.config import ConfigRedactor
from lahar.store.redaction.fields import fields_of
from lahar.store.redaction.messages import public_offsets
from lahar.store.redaction.patterns import PatternRedactor
from lahar.store.redaction.pseudonyms import Pseudonyms, uuids_in

Treatment: TypeAlias = Callable[[str], str]

_TOKEN = re.compile(r"[^\s\"'<>()\[\],;:]*[^\s\"'<>()\[\],;:.]")
_COUNT = re.compile(r"-?\d{1,6}(?:/\d{1,6})?")
_OMISSIONS = re.compile(r"…(?:\W*…)+")


def redacted_lines(log: Log) -> Iterator[bytes]:
    """As `export_lines`. The log is read twice, since a pseudonym depends on every other name."""
    head = log.head.position
    return lines_of(redacted(lambda: log.read(upto=head)), head)


def redacted(entries: Callable[[], Iterable[Entry]]) -> Iterator[Entry]:
    redactor = _Redactor()
    for entry in entries():
        redactor.event(entry.event)
    redactor.settle()
    for entry in entries():
        yield entry._replace(event=redactor.event(entry.event))


class _Redactor:
    """One walk serves both passes: until `settle`, it only gathers names, and its results are worthless."""

    def __init__(self) -> None:
        self._pseudonyms = Pseudonyms()
        self._is_ours: dict[str, bool] = {}
        """Each message, and whether Lahar's own scheduler was the first to say it."""
        self._is_deciding = False
        self._has_extensions = False
        """Whether a plugin from another package has had a say by now. Its sentences are not Lahar's."""
        self._config = ConfigRedactor(self._name)
        self._patterns = PatternRedactor(self._name)
        self._compared_labels: set[str] = set()
        self._numeric_labels: set[tuple[str, str]] = set()
        self._treatments: dict[str, Treatment] = {
            **dict.fromkeys(public.OWN_WORDS, self._own_words),
            **dict.fromkeys(public.PLUGIN_WORDS, self._plugin_words),
            **dict.fromkeys(("Reason.gate", "Vote.plugin"), self._config.plugin),
            **dict.fromkeys(("NoVictims.vetoed", "PassedOver.vetoed_by"), self._config.plugin),
            **dict.fromkeys(
                ("QueueTreeBroken.fault", "TopologyBroken.fault", "GapMarked.cause", "ReasonWording.remedy"),
                self._message,
            ),
            **dict.fromkeys(public.UIDS, self._uid),
            **dict.fromkeys(public.DEVICE_ATTRIBUTES, self._patterns.attribute),
            "DeviceSelector.expression": self._patterns.expression,
            "VGpuCard.type": self._patterns.card_type,
            "Event.actor": self._actor,
            "Event.sources": self._source,
        }

    def settle(self) -> None:
        for key, number in self._numeric_labels:
            if key in self._compared_labels:
                self._pseudonyms.keep(number)
        self._pseudonyms.assign()
        self._has_extensions = False

    def event(self, event: Event) -> Event:
        self._is_deciding = isinstance(event, DECISIONS)
        self._patterns.note(event)
        if event.kind == "podgroup":
            self._uid(event.name)
        for part in event.name.split("/"):
            self._name(part)
        result: Event = self._model(event)
        return result

    def _model(self, model: Value) -> Any:
        if isinstance(model, Policy):
            return self._config.policy(model)
        self._notice(model)
        if isinstance(model, Reason) and _is_foreign(model):
            model = _without_own_fields(model)
        changes = {}
        for name, declared_as, default, choices in fields_of(type(model)):
            value = getattr(model, name)
            if value and not isinstance(value, int | float) and value != default:
                usual = self._message if name == "message" else self._action if name == "action" else self._name
                changes[name] = self._value(value, self._treatments.get(declared_as, usual), choices)
        if isinstance(model, HyperNodeMember):
            changes["pattern"] = self._patterns.pattern(model)
        elif isinstance(model, VGpuOptions):
            changes |= self._patterns.options(model)
        return model.model_copy(update=changes)

    def _value(self, value: Any, treatment: Treatment, choices: tuple[object, ...]) -> Any:
        if isinstance(value, str):
            return value if value in choices else treatment(value)
        if isinstance(value, Value):
            return self._model(value)
        if isinstance(value, Mapping):
            return dict(self._value(pair, treatment, choices) for pair in value.items())
        if isinstance(value, tuple | list):
            return type(value)(self._value(element, treatment, choices) for element in value)
        if value is None or isinstance(value, int | float):
            return value
        raise TypeError(f"redaction cannot see into a {type(value).__name__}")

    def _notice(self, model: Value) -> None:
        """Numbers that an affinity compares must stay numbers."""
        if isinstance(model, Requirement) and model.operator in ("Gt", "Lt"):
            self._compared_labels.add(model.key)
            self._numeric_labels.update((model.key, value) for value in model.values if value.isdigit())
        elif isinstance(model, NodeSpec):
            self._numeric_labels.update((key, value) for key, value in model.labels.items() if value.isdigit())
        elif isinstance(model, CycleDecided):
            self._has_extensions |= bool(model.extensions)
        elif isinstance(model, Reason):
            is_vendors = isinstance(model, PluginRefused) and self._config.plugin(model.gate) != model.gate
            self._has_extensions |= is_vendors or _is_foreign(model)

    def _name(self, name: str) -> str:
        domain = name.rpartition("/")[0]
        return f"{self._pseudonyms(domain)}/gpu" if is_gpu(name) and _is_private(name) else self._pseudonyms(name)

    def _own_words(self, text: str) -> str:
        if " " in text:
            self._pseudonyms.keep(text)
        return text

    def _plugin_words(self, text: str) -> str:
        return self._name(text) if self._has_extensions else self._own_words(text)

    def _action(self, name: str) -> str:
        return name if name in (*ACTIONS, ROLLBACK) else self._name(name)

    def _uid(self, uid: str) -> str:
        """Real UIDs are random. They are kept, so that whoever shared the log can find its objects again."""
        for uuid in uuids_in(uid):
            self._pseudonyms.keep(uuid)
        return self._name(uid)

    def _actor(self, actor: str) -> str:
        return "".join(part if index % 2 else self._name(part) for index, part in enumerate(public.ROLES.split(actor)))

    def _source(self, source: str) -> str:
        file, _, line = source.rpartition(":")
        return f"{self._name(file)}:{line}" if line.isdigit() else self._name(source)

    def _message(self, text: str) -> str:
        """Lahar's sentences are kept with the names changed. Of others', only known phrases and names are kept."""
        is_ours = self._is_ours.setdefault(text, self._is_deciding) and not self._has_extensions
        kept = public_offsets(text)

        def token(found: re.Match[str]) -> str:
            word, is_introduced = found[0], found.string.endswith(("queue ", "role "), 0, found.start())
            offsets = range(*found.span())
            if (
                kept.issuperset(offsets)
                or _COUNT.fullmatch(word)
                or (is_ours and word in public.PLAIN_WORDS and not is_introduced)
            ):
                return word
            if word in self._pseudonyms or (is_gpu(word) and word.rpartition("/")[0] in self._pseudonyms):
                return self._name(word)
            return word if is_ours else "".join(text[offset] if offset in kept else "…" for offset in offsets)

        return _OMISSIONS.sub("…", _TOKEN.sub(token, text))


def _is_foreign(reason: Reason) -> bool:
    return isinstance(reason, UnregisteredReason) or not type(reason).__module__.startswith("lahar.")


def _without_own_fields(reason: Reason) -> UnregisteredReason:
    """Their very names, and the name of its class, are the plugin's."""
    return UnregisteredReason.model_validate(reason.model_dump(include={"kind", "gate", "shortfalls", "wording"}))


def _is_private(resource: str) -> bool:
    return "." in resource and not public.WHOLE.fullmatch(resource)
