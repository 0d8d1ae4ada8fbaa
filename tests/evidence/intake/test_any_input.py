"""Whatever the input, each reader gives records or a clean refusal."""

import json
from contextlib import suppress

import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from lahar.domain.errors import InputError
from lahar.evidence.records import AuditRecord, KlogRecord
from tests.evidence.intake import forms
from tests.evidence.intake.test_pastes import CONFIG_TEXT, DATA, PASTES, QUEUE_TEXT
from tests.evidence.intake.test_wrappers import AUDIT, KLOG, RECORDS

TEXTS = [
    *(form(forms.stamped(log)) for form in forms.ANY_LOG.values() for log in (KLOG, AUDIT)),
    *(form(forms.stamped(AUDIT)) for form in forms.AUDIT_ONLY.values()),
    *(paste(text) for paste in PASTES.values() for text in (QUEUE_TEXT, CONFIG_TEXT)),
]
PRINTED = [f"$ {output}" for file in sorted(DATA.glob("*.txt")) for output in file.read_text().split("$ ")]
KEYS = [
    "kind", "apiVersion", "metadata", "items", "type", "object", "actions", "tiers", "data", "a.conf", "auditID",
    "AuditId", "ObjectRef", "protoPayload", "resourceName", "methodName", "status", "code", "response", "operation",
    "annotations", "log", "MESSAGE", "time", "stream", "values", "rows", "columns", "field", "value", "caller", "pod",
    "Tasks", "Node", "PodGroup", "Pod", "Spec", "involvedObject", "a.auditID", "severity", "jsonPayload",
]  # fmt: skip
WORDS = ["List", "PodList", "ADDED", "core/v1/pods/a", "a.go:1", "H4sIAAAA", "1773480413", "allocate", RECORDS[0], ""]

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
)
DAMAGE = st.text(max_size=3) | st.sampled_from(
    ["\n", "\n\n", '"', "{", "}", "[", ": ", "- ", "\t", "&a ", "*a", "> ", "\\"]
)


@st.composite
def damaged(draw, originals, damage=DAMAGE):
    content = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(content)))
        content = content[:start] + draw(damage) + content[start + draw(st.sampled_from([0, 1, 5, 50, 10**6])) :]
    return content


def keeps_its_promises(read, content):
    with suppress(InputError):
        for record in read(content).records:
            assert record.place.line >= 1
            if isinstance(record, KlogRecord):
                assert record.text.encode()
            elif isinstance(record, AuditRecord):
                assert record.json.startswith(b"{")
            elif "kind" in record.value and record.value["kind"] is not None:
                assert isinstance(record.value["metadata"], dict)
                assert json.dumps(record.value, ensure_ascii=False).encode()


@given(st.lists(damaged(TEXTS + PRINTED), min_size=1, max_size=3))
def test_damage_costs_nothing_that_came_before_it(read, parts):
    """A file that begins as a log is never refused for what follows."""
    sound = read(KLOG + AUDIT).records
    records = read(KLOG + AUDIT + "".join(parts)).records
    assert [record for record in sound[:-1] if record not in records] == []


def test_every_original_is_read(read):
    """The properties below allow a refusal, so they would also hold for a reader that refused everything."""
    assert [text[:80] for text in TEXTS if not read(text).records] == []


@given(st.lists(damaged(TEXTS), min_size=1, max_size=4))
def test_damaged_logs_and_pastes(read, parts):
    keeps_its_promises(read, "".join(parts))


@given(st.lists(damaged(PRINTED), min_size=1, max_size=4))
def test_damaged_tables_and_descriptions(read, parts):
    keeps_its_promises(read, "".join(parts))


@given(
    damaged([form(KLOG.encode()) for form in forms.BYTES.values()] + [forms.zipped({"a": KLOG})], st.binary(max_size=4))
)
def test_damaged_archives_and_encodings(read, content):
    keeps_its_promises(read, content)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES))
@example({"kind": "Pod", "metadata": {"name": "\ud800"}})
def test_known_keys_with_any_values(read, value):
    for text in (json.dumps(value), json.dumps(value, indent=1), yaml.safe_dump(value)):
        keeps_its_promises(read, text)


@given(
    st.sampled_from(["CRI", "docker", "kubectl --prefix --timestamps", "stern json", "journalctl", "logcli"]),
    st.sampled_from(sorted(forms.ANY_LOG)),
)
def test_wrappers_nest(read, inner, outer):
    (line,) = forms.stamped(RECORDS[0])
    wrapped = [line._replace(text=text) for text in forms.ANY_LOG[inner]([line]).splitlines()]
    assert read(forms.ANY_LOG[outer](wrapped)).texts == [RECORDS[0]]
