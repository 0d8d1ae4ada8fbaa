import gzip
import json

import pytest
import yaml

from lahar.domain.errors import InputError
from lahar.evidence.intake import json_values


def node(name):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}


NODES = [node(name) for name in "abc"]
LIST = {"apiVersion": "v1", "items": NODES, "kind": "List", "metadata": {"resourceVersion": ""}}


def lines_of(result):
    return [record.place.line for record in result.records]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (yaml.safe_dump(json.loads(json.dumps(LIST))), [3, 7, 11]),
        (json.dumps(LIST, indent=4), [4, 11, 18]),
        (json.dumps(LIST), [1, 1, 1]),
        (
            json.dumps({"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": n["metadata"]} for n in NODES]}),
            [1] * 3,
        ),
    ],
    ids=["yaml", "json", "one line", "from the API server"],
)
def test_a_list_comes_item_by_item_with_true_lines(read, text, lines):
    result = read(text)
    assert (result.values, lines_of(result)) == (NODES, lines)
    assert all(record.listed for record in result.records)


@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump_all(NODES),
        yaml.safe_dump(NODES),
        json.dumps(NODES),
        json.dumps(LIST | {"metadata": {"continue": "x"}}),
    ],
    ids=["documents", "sequence", "array", "one page of a List"],
)
def test_other_collections_do_not_claim_to_hold_every_object(read, text):
    result = read(text)
    assert result.values == NODES
    assert not any(record.listed for record in result.records)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_list_too_long_to_parse_whole_is_streamed(read, monkeypatch, indent):
    monkeypatch.setattr(json_values, "WINDOW", 10_000)
    nodes = [node(f"n{number}") for number in range(25_000)]
    result = read(json.dumps(LIST | {"items": nodes}, indent=indent))
    assert result.values == nodes
    assert all(record.listed for record in result.records)
    assert lines_of(result)[-1] == (4 + 7 * 24_999 if indent else 1)


@pytest.mark.parametrize(
    "dump", [lambda value: json.dumps(value, indent=4) + "\n", lambda value: yaml.safe_dump(value) + "---\n"]
)
def test_a_watch_stream_keeps_its_event_types(read, dump):
    events = [{"type": kind, "object": node("a")} for kind in ("ADDED", "BOOKMARK", "DELETED")]
    result = read("".join(map(dump, [*events, node("a")])))
    assert [record.watch_type for record in result.records] == ["ADDED", "DELETED", None]
    assert result.values == [node("a")] * 3


def test_a_watch_that_was_interrupted_gives_its_whole_objects(read):
    result = read("".join(json.dumps(each, indent=4) + "\n" for each in NODES)[:-20])
    assert (result.values, result.tally.not_understood) == (NODES[:2], 1)


def test_yaml_gives_the_values_that_kubernetes_would_see(read):
    text = "kind: Node\nmetadata:\n  creationTimestamp: 2026-03-14T09:26:53Z\n  labels: &l {7: a}\nspec: {<<: *l}\n"
    (value,) = read(text).values
    assert (value["metadata"]["creationTimestamp"], value["spec"]) == ("2026-03-14T09:26:53Z", {"7": "a"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (yaml.safe_dump_all(NODES).replace("name: b", "name: b: c"), "input:9: broken YAML: mapping values"),
        (yaml.safe_dump(LIST).replace("name: b", "name: [b"), "input:10: broken YAML: did not find expected ','"),
        (yaml.safe_dump(LIST).replace("    name: b", "oops\n    name: b"), "input:1[01]: broken YAML"),
        ("kind: Node\nmetadata:\n\tname: a\n", "input:3: broken YAML: found character"),
        (json.dumps(LIST, indent=4).replace('"b"', "b"), "input:15: broken JSON: expecting value"),
        (json.dumps(LIST, indent=4)[:300], "input:15: broken JSON: it ends before it is complete"),
        (json.dumps(LIST)[:-1] + ",,}", "input:1: broken JSON: expecting property name"),
        (json.dumps(LIST)[:-1], "input:1: broken JSON: it ends before it is complete"),
    ],
)
def test_a_file_that_is_one_broken_document_is_refused_with_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_misspelt_kind_is_pointed_out(read):
    result = read(yaml.safe_dump(node("a") | {"kind": "node"}))
    assert (result.records, result.tally.samples[0][1]) == (
        [],
        "its kind is misspelt: Kubernetes only knows it as Node",
    )


def test_a_yaml_list_without_its_end_is_not_taken_as_complete(read):
    result = read(yaml.safe_dump(LIST).partition("kind: List")[0])
    assert [(record.listed, record.partial) for record in result.records] == [(False, False)] * 2 + [(False, True)]
    assert "the List is cut off" in result.tally.samples[0][1]


@pytest.mark.parametrize("text", [yaml.safe_dump_all(NODES), yaml.safe_dump({"kind": "List", **LIST}, sort_keys=False)])
def test_yaml_in_a_cut_gzip_does_not_give_half_a_name(read, text):
    text = text.replace("name: c", "name: c-and-more")
    result = read(gzip.compress(text.encode(), compresslevel=0).partition(b"-and-more")[0])
    assert (result.values, result.tally.not_understood) == (NODES[:2], 1)
    assert not any(record.listed for record in result.records)


def test_kyaml_is_yaml(read):
    assert (
        read('---\n{\n  apiVersion: "v1",\n  kind: "Node",\n  metadata: {\n    name: "a",\n  },\n}\n').values
        == NODES[:1]
    )


def test_a_list_in_a_cut_gzip_gives_its_whole_items(read):
    result = read(gzip.compress(json.dumps(LIST, indent=4).encode(), compresslevel=0)[:400])
    assert (result.values, result.tally.not_understood) == (NODES[:2], 1)
    assert not any(record.listed for record in result.records)


@pytest.mark.parametrize("word", ["=", "<<", "0000-00-00", "2026-02-30", "0x_", "2026-03-14T25:00:00Z"])
def test_strings_that_kubectl_prints_without_quotes(read, word):
    (value,) = read(f"kind: Pod\nmetadata:\n  name: a\nspec:\n  args:\n  - {word}\n  value: {word}\n").values
    assert value["spec"] == {"args": [word], "value": word}
