"""Finds the payload in any JSON wrapper. It is recognised by its content or its key, and seldom by the vendor."""

import base64
import binascii
import re
import zlib
from collections.abc import Iterator
from typing import Any

from lahar.domain.instants import to_datetime
from lahar.evidence.intake import limits
from lahar.evidence.intake.audit_schemas import audit_event, is_audit_event, is_audit_line
from lahar.evidence.intake.cache_dumps import cached_objects, is_cache_entry
from lahar.evidence.intake.flattened import is_flattened, unflattened
from lahar.evidence.intake.found import UNWRAPPED, Found, Irrelevant, Origin, Text
from lahar.evidence.intake.json_values import Piece
from lahar.evidence.intake.klog import DUMP_LINE, HEADER
from lahar.evidence.intake.objects import is_list, is_object, item_of, objects_in
from lahar.evidence.intake.origins import instant_of, origin_of_wrapper

PAYLOAD_KEYS = (
    "log", "line", "textpayload", "message", "@message", "msg", "log_s", "logmessage", "logentry", "_raw", "body",
    "content", "stringvalue",
)  # fmt: skip
_PAYLOAD = re.compile(
    rf'{HEADER.pattern}|auditID\\*"|apiVersion\\*"?:|^actions:|^H4sI|^eyJ[\w+/]{{200}}|^\s*{DUMP_LINE.pattern}'
)
_PARTIAL_MARKS = (("logtag", "P"), ("_p", "P"), ("CONTAINER_PARTIAL_MESSAGE", "true"), ("partial_last", "false"))
_LABELS = ("sourceLocation", "labels")
_DOCKER_KEYS = frozenset(("log", "stream", "time", "attrs"))
_SOURCE = re.compile(r"([\w.-]+\.go):(\d+)$")


def is_unit(value: Any, depth: int = 0) -> bool:
    """False for a collection of entries, and for what holds one: their lines are worth telling apart."""
    if isinstance(value, list):
        return _is_named_cells(value) or not value or not isinstance(value[0], dict | list)
    if not isinstance(value, dict) or is_audit_event(value) or is_cache_entry(value) or _is_loki_stream(value):
        return True
    if is_list(value):
        return not value["items"]
    return is_object(value) or depth > limits.LAYERS or all(is_unit(v, depth + 1) for v in value.values())


def found_in_piece(piece: Piece, *, complete: bool = True) -> Iterator[Found]:
    if not piece.within:
        return found_in(piece.value)
    key, parent = piece.within[-1]
    if key == "items" and not piece.is_member and is_list({**parent, "items": None}):
        return item_of(parent, piece.value, complete=complete)
    origin = UNWRAPPED
    for _, wrapper in piece.within:
        origin = origin_of_wrapper(wrapper).within(origin)
    if piece.is_member:
        return found_in({key: piece.value}, origin)
    return found_in(_row(parent, piece.value) if key == "rows" else piece.value, origin)


def found_in(value: Any, origin: Origin = UNWRAPPED) -> Iterator[Found]:
    if isinstance(value, dict):
        yield from _in_object(value, origin)
    elif isinstance(value, str) and _PAYLOAD.search(value):
        yield Text(_inflated(value), origin)
    elif not isinstance(value, list):
        return
    elif _is_named_cells(value):
        yield from found_in({cell["field"]: cell.get("value") for cell in value}, origin)
    elif len(value) in (2, 3) and isinstance(value[1], str) and (time := instant_of(value[0])):
        yield Text(value[1], Origin(time, origin.pod))
    elif len(value) == 2 and isinstance(value[1], dict) and (time := instant_of(value[0])):
        yield from found_in(value[1], Origin(time, origin.pod))
    else:
        for element in value:
            yield from found_in(element, origin)


def _in_object(value: dict[str, Any], origin: Origin) -> Iterator[Found]:
    if whole := _whole_event(value):
        yield Text(whole, origin)
    elif is_audit_event(value):
        yield audit_event(value, None if "stageTimestamp" in value else origin_of_wrapper(value).within(origin).time)
    elif is_list(value) or is_object(value):
        yield from objects_in(value)
    elif is_cache_entry(value):
        yield from cached_objects(value)
    elif value.get("messageType") == "CONTROL_MESSAGE":
        yield Irrelevant()
    elif _is_loki_stream(value):
        yield from found_in(_oldest_first(value["values"]), origin_of_wrapper(value).within(origin))
    elif isinstance(value.get("rows"), list):
        yield from found_in([_row(value, row) for row in value["rows"]], origin)
    elif is_flattened(value):
        entry = unflattened(value)
        if is_audit_event(entry):
            yield audit_event(value, origin_of_wrapper(value).within(origin).time)
        else:
            yield from _in_wrapper({"": entry}, origin)
    else:
        yield from _in_wrapper(value, origin_of_wrapper(value).within(origin))


def _whole_event(row: dict[str, Any]) -> str | None:
    """A query may list some fields of an audit event beside the message that they came from."""
    message = row.get("@message")
    return message if isinstance(message, str) and is_audit_line(message) else None


def _in_wrapper(wrapper: dict[str, Any], origin: Origin) -> Iterator[Found]:
    """A shipper may keep a line both raw and parsed, so only the best sign of a payload is followed."""
    texts = {key.lower(): text for key, value in wrapper.items() if (text := _text(key, value)) is not None}
    by_last_part = {key.rpartition(".")[2]: text for key, text in texts.items()}
    named = [by_last_part[key] for key in PAYLOAD_KEYS if key in by_last_part]
    payload = next((text for text in (*named, *texts.values()) if _PAYLOAD.search(text)), None)
    if payload is None:
        is_empty = True
        for key, member in wrapper.items():
            for found in found_in(member, origin) if isinstance(member, dict | list) and key not in _LABELS else ():
                is_empty = False
                yield _with_header(found, wrapper) if key == "jsonPayload" and isinstance(found, Text) else found
        if not (is_empty and named):
            return
        payload = next(filter(None, named), "")
    yield _with_header(Text(_inflated(payload), origin, _is_unfinished(wrapper, payload)), wrapper)


def _text(key: str, value: Any) -> str | None:
    """journald gives a message with control characters in it as an array of bytes."""
    if key == "MESSAGE" and isinstance(value, list) and all(type(byte) is int and 0 <= byte < 256 for byte in value):
        return bytes(value).decode(errors="replace")
    return value if isinstance(value, str) else None


def _is_unfinished(wrapper: dict[str, Any], payload: str) -> bool:
    if "stream" in wrapper and "time" in wrapper and wrapper.keys() <= _DOCKER_KEYS:
        return not payload.endswith("\n")
    return any(wrapper.get(key) == mark for key, mark in _PARTIAL_MARKS)


def _with_header(found: Text, wrapper: dict[str, Any]) -> Text:
    """Puts back a klog header that a shipper parsed into fields, as GKE's does."""
    where = wrapper.get("sourceLocation") or wrapper.get("caller") or wrapper.get("source")
    source = _SOURCE.search(
        f"{where.get('file')}:{where.get('line')}" if isinstance(where, dict) else str(where)[-200:]
    )
    if source is None or found.origin.time is None or HEADER.search(found.text):
        return found
    severity = str(wrapper.get("severity") or wrapper.get("level") or "I")[0].upper()
    time = f"{to_datetime(found.origin.time):%m%d %H:%M:%S.%f}"
    return found._replace(text=f"{severity if severity in 'WEF' else 'I'}{time} 1 {source[0]}] {found.text}")


def _inflated(text: str) -> str:
    """Subscribers are handed base64: of gzip by CloudWatch, and of JSON by Pub/Sub."""
    if not text.startswith(("H4sI", "eyJ")):
        return text
    try:
        content = base64.b64decode(text, validate=True)
        if text.startswith("H4sI"):
            content = zlib.decompressobj(wbits=31).decompress(content, limits.LINE_LENGTH + 1)
    except (binascii.Error, zlib.error, ValueError):
        return text
    if len(content) > limits.LINE_LENGTH:
        raise limits.LimitError(limits.LINE_TOO_LONG)
    return content.decode(errors="replace")


def _row(table: dict[str, Any], row: Any) -> Any:
    """A row of a query's result, as Azure Monitor gives it."""
    columns = table.get("columns")
    if not (isinstance(columns, list) and isinstance(row, list)):
        return row
    names = (str(column.get("name") if isinstance(column, dict) else column) for column in columns)
    return dict(zip(names, row, strict=False))


def _is_named_cells(value: list[Any]) -> bool:
    """A row of CloudWatch Logs Insights."""
    return bool(value) and all(isinstance(cell, dict) and isinstance(cell.get("field"), str) for cell in value)


def _is_loki_stream(value: dict[str, Any]) -> bool:
    return isinstance(value.get("stream"), dict) and isinstance(value.get("values"), list)


def _oldest_first(entries: list[Any]) -> list[Any]:
    times = [instant_of(entry[0]) or 0 for entry in entries[:1] + entries[-1:] if isinstance(entry, list) and entry]
    return entries[::-1] if times and times[0] > times[-1] else entries
