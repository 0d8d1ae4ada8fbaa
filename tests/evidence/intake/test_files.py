import gzip
import io
import json
import random
import re
import sqlite3
import sys
import tracemalloc
from contextlib import closing

import pytest

from lahar.domain.errors import InputError
from lahar.evidence.intake import limits
from lahar.evidence.intake.containers import zstd
from lahar.evidence.intake.inputs import digest, open_inputs
from lahar.evidence.intake.sources import rereadable
from tests.evidence.intake import forms
from tests.support import ROOT

LINE = "I0314 09:26:53.300000 1 cache.go:180] Evicting pod ml/a-{}, because of preempt"
LOG = (LINE.format(0) + "\n").encode()


def everything(*paths, progress=None):
    inputs = [(each.tally, list(each.records())) for each in open_inputs(paths, progress)]
    return [(tally.path, tally.notes, records) for tally, records in inputs]


def test_order_and_repetition_of_arguments_do_not_matter(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(LINE.format(name))
    assert everything(tmp_path / "b", tmp_path / "a", tmp_path) == everything(tmp_path)
    assert digest([tmp_path / "b", tmp_path / "a"]) == digest([tmp_path]) != digest([tmp_path / "a"])


def test_junk_in_a_folder_is_skipped_said_and_left_out_of_the_digest(tmp_path):
    (tmp_path / "log").write_bytes(LOG)
    before = digest([tmp_path])
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    (tmp_path / "b.bin").write_bytes(random.Random(0).randbytes(999))
    (tmp_path / "c.html").write_text("<!DOCTYPE html>")
    with closing(sqlite3.connect(tmp_path / "d.db")) as database:
        database.execute("CREATE TABLE t (a)")
    notes = [notes[0].split()[:3] for _, notes, _ in everything(tmp_path) if notes]
    assert [" ".join(words) for words in notes] == [
        "skipped: a screenshot",
        "skipped: not text",
        "skipped: a web",
        "skipped: a database,",
    ]
    assert digest([tmp_path]) == before


def test_standard_input_can_be_digested_and_then_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(LOG))))
    with rereadable(["-"]) as sources:
        assert digest(sources) != digest([])
        ((path, _, (record,)),) = everything(*sources)
    assert (path, str(record.place)) == ("-", "stdin:1")


def test_progress_ends_at_the_total(tmp_path):
    (tmp_path / "log").write_bytes(LOG)
    reports = []
    everything(tmp_path, progress=lambda done, total: reports.append((done, total)))
    assert reports[-1] == (len(LOG), len(LOG))


def test_other_readers_get_lines_through_the_same_layers(tmp_path):
    (tmp_path / "trace").write_bytes(gzip.compress("sn,gpu\r\na,8\r\n".encode("utf-16")))
    assert [(each.first_line, list(each.lines())) for each in open_inputs([tmp_path])] == [
        ("sn,gpu", ["sn,gpu", "a,8"])
    ]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="nothing: cannot be read: No such file"):
        everything(tmp_path / "nothing")


@pytest.mark.parametrize("pack", [forms.tar, forms.zipped])
def test_members_are_read_apart_and_never_written(read, tmp_path, pack):
    result = read(pack({"../escaped.log": LOG, str(tmp_path / "absolute.log"): LOG}))
    assert sorted(record.place.file for record in result.records) == ["absolute.log", "escaped.log"]
    assert len(result.tallies) == 2
    assert list(tmp_path.parent.rglob("escaped.log")) + list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress, lambda data: gzip.compress(forms.tar({"a": data}))])
def test_a_cut_archive_gives_its_whole_lines_and_says_so(read, pack):
    lines = [LINE.format(number * 7919) for number in range(8000)]
    packed = pack("\n".join(lines).encode())
    result = read(packed[: len(packed) * 2 // 3])
    assert len(result.texts) > 2000
    assert result.texts == lines[: len(result.texts)]
    assert result.tally.notes[0].startswith("cut short")


def test_the_kubelets_folders_name_the_replica(read):
    paths = [
        "pods/volcano-system_scheduler-0_3446440c-96c9-4d08-af27-832d665876c4/main/0.log.20260314-092653.gz",
        f"containers/scheduler-1_volcano-system_main-{'a' * 64}.log",
    ]
    records = read(forms.tar(dict.fromkeys(paths, LOG))).records
    assert [record.pod for record in records] == ["scheduler-0", "scheduler-1"]


def test_members_before_the_cut_are_whole(read):
    archive = gzip.compress(forms.tar({"a": LOG.rstrip(), "b": LOG * 3000}), compresslevel=0)
    result = read(archive[:100_000])
    assert [bool(tally.notes) for tally in result.tallies] == [False, True]
    assert result.records[0].place.file == "a"


@pytest.mark.parametrize("compression", forms.COMPRESSIONS)
def test_damaged_compression_is_refused(read, compression):
    packed = bytearray(forms.COMPRESSIONS[compression](LOG * 50))
    packed[10:30] = b"\xff" * 20
    with pytest.raises(InputError, match=f"the {compression} data is damaged"):
        read(packed)


def aliases(step):
    return "kind: Pod\na0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {step % ', '.join([f'*a{n}'] * 9)}\n" for n in range(12)
    )


def packed_often(data):
    for _ in range(limits.LAYERS + 1):
        data = gzip.compress(data)
    return data


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gzip.compress(b"a\n" * 4 * limits.MIB) * 40, limits.TOO_COMPRESSED),
        (lambda: zstd.compress(bytes(8 * limits.MIB)) * 400, limits.TOO_COMPRESSED),
        (lambda: packed_often(LOG), limits.TOO_MANY_LAYERS),
        (lambda: "> " * 5000 + "a", limits.TOO_MANY_LAYERS),
        (lambda: "[" * 100_000, limits.TOO_DEEP),
        (lambda: json.dumps({"kind": "Pod", "spec": 0}).replace("0", "[" * 300 + "]" * 300), limits.TOO_DEEP),
        (lambda: "kind: Pod\nspec: " + "[" * 100_000 + "]" * 100_000, limits.TOO_DEEP),
        (lambda: "kind: Pod\nspec:\n" + "".join(" " * n + "a:\n" for n in range(1, 300)), limits.TOO_DEEP),
        (lambda: "kind: Pod\nspec: &a [*a]", limits.TOO_DEEP),
        (lambda: aliases("[%s]"), limits.TOO_MANY_ALIASES),
        (lambda: aliases("{<<: [%s]}"), limits.TOO_MANY_ALIASES),
    ],
)
def test_input_past_a_limit_is_refused_in_bounded_memory(read, make, message):
    content = make()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 2 * limits.FREE_EXPANSION
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("start", ["", '{"log": "', '{"kind":"Event","apiVersion":"audit.k8s.io/v1","a":"'])
def test_a_line_past_the_limit_is_refused(read, start):
    with pytest.raises(InputError, match=f"input:2: {limits.LINE_TOO_LONG}"):
        read(LOG + start.encode() + b"a" * (limits.LINE_LENGTH + 2 * limits.MIB))


def test_the_manual_states_the_limits_that_hold():
    stated = re.findall(r"\| (\d[\d,]*) ", (ROOT / "docs" / "evidence.md").read_text().partition("## Limits")[2])
    assert [int(number.replace(",", "")) for number in stated] == [
        limits.LINE_LENGTH // limits.MIB,
        limits.YAML_LENGTH // limits.MIB,
        limits.NESTING,
        limits.ALIAS_EXPANSION,
        limits.LAYERS,
        limits.COMPRESSION_RATIO,
    ]
