import pytest

from lahar.evidence.intake.decoding import decode, decode_stream

LOG = "I0314 09:26:53.300000 1 cache.go:180] Evicting pod ml/a-0, because of preempt\n"
TEXTS = ["team: Müller\n", "name,queue\ncafé,x", "a,café", "cost €5\n", "actions: “allocate”\n", LOG * 900 + "Zoë\n"]


def streamed(data, size):
    return "".join(decode_stream(data[:8192], (data[n : n + size] for n in range(0, len(data), size))))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", TEXTS, ids=lambda text: text[-12:])
def test_text_reads_back_as_it_was_saved(text, encoding):
    saved = text.replace("\n", "\r\n").encode(encoding)
    assert decode(saved) == streamed(saved, 4099) == text


def test_one_bad_byte_spoils_no_other_line():
    text = LOG * 900 + "Müller 队列\n"
    lines = streamed(text.encode() + b"\xff\n" + text.encode(), 1 << 16).splitlines()
    assert lines[900] == lines[-1] == "Müller 队列"


def test_a_character_may_straddle_two_chunks_of_one_line():
    text = '{"message": "队列已满"}' * 50
    assert {streamed(text.encode(), size) for size in range(40, 50)} == {text}


def test_a_log_that_was_truncated_under_its_writer():
    assert decode(bytes(5000) + (LOG + "Zoë\n").encode()) == LOG + "Zoë\n"
