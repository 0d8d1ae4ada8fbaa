"""Typed access to parsed JSON or YAML. A field of the wrong shape raises ValueError with its name."""

import hashlib
import marshal
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Generic, TypeAlias, TypeVar

from lahar.domain.instants import Instant, parse_instant
from lahar.domain.quantities import parse_amount, parse_resources

Json: TypeAlias = Mapping[str, Any]
T = TypeVar("T")

NOTHING: Json = {}
GO_TRUE = ("1", "t", "T", "true", "TRUE", "True")


def _wrong(key: str, wanted: str, value: object) -> ValueError:
    # The value itself is left out: it could be a secret.
    found = {dict: "a mapping", list: "a list", str: "text", bool: "true or false"}.get(type(value), "a number")
    return ValueError(f"{key} must be {wanted}, not {found}")


def mapping(parent: Json, key: str) -> Json:
    value = parent.get(key)
    if isinstance(value, dict):
        return value
    if value is None:
        return NOTHING
    raise _wrong(key, "a mapping", value)


def mappings(parent: Json, key: str) -> dict[str, Json]:
    """A mapping of mappings, with sorted names."""
    outer = mapping(parent, key)
    return dict(sorted({_word(key, name): mapping(outer, name) for name in outer}.items()))


def entries(parent: Json, key: str) -> list[Json]:
    value = parent.get(key)
    if value is None:
        return []
    if not isinstance(value, list):
        raise _wrong(key, "a list", value)
    for entry in value:
        if not isinstance(entry, dict):
            raise _wrong(f"each entry of {key}", "a mapping", entry)
    return value


def _word(key: str, value: object) -> str:
    """YAML reads an unquoted `true` or `8` as another type, and people write labels and names that way."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict | list):
        raise _wrong(key, "text", value)
    return "" if value is None else str(value).lower()


def text(parent: Json, key: str, default: str = "") -> str:
    value = parent.get(key)
    if type(value) is str and value.isascii():
        return value or default
    return default if value is None else _word(key, value) or default


def choice(parent: Json, key: str, *choices: str) -> Any:
    """The first is the default."""
    if (word := text(parent, key, choices[0])) not in choices:
        raise ValueError(f"{key} must be one of {', '.join(choices)}")
    return word


def words(parent: Json, key: str) -> tuple[str, ...]:
    value = parent.get(key)
    if value is not None and not isinstance(value, list):
        raise _wrong(key, "a list", value)
    return tuple(_word(key, word) for word in value or ())


def labels(parent: Json, key: str = "labels") -> dict[str, str]:
    return dict(sorted([(_word(key, name), _word(key, value)) for name, value in mapping(parent, key).items()]))


def optional_integer(parent: Json, key: str) -> int | None:
    value = parent.get(key)
    if value is None:
        return None
    # Exports that pass through protobuf or a spreadsheet turn whole numbers into floats or text.
    if (isinstance(value, float) and value.is_integer()) or (isinstance(value, str) and _is_whole(value)):
        value = int(value)
    if type(value) is not int:
        raise _wrong(key, "a whole number", value)
    if abs(value) >= 2**63:
        raise ValueError(f"{key} does not fit in 64 bits")
    return value


def _is_whole(digits: str) -> bool:
    return len(digits) < 20 and digits.isascii() and digits.removeprefix("-").isdigit()


def integer(parent: Json, key: str, default: int = 0) -> int:
    value = optional_integer(parent, key)
    return default if value is None else value


def lenient_integer(parent: Json, key: str) -> int | None:
    """Of a field that is text to Kubernetes, so that any other value is valid and means nothing."""
    return whole_number(text(parent, key))


def whole_number(digits: str) -> int | None:
    return value if _is_whole(digits) and abs(value := int(digits)) < 2**63 else None


def number(digits: str) -> float:
    """Of an annotation, where anything but a finite number counts as 0."""
    try:
        return value if math.isfinite(value := float(digits)) else 0.0
    except ValueError:
        return 0.0


def boolean(parent: Json, key: str, default: bool = False) -> bool:
    word = text(parent, key).lower()
    if word not in ("", "true", "false", "yes", "no", "on", "off"):
        raise ValueError(f"{key} must be true or false")
    return word in ("true", "yes", "on") if word else default


def instant(parent: Json, key: str) -> Instant | None:
    value = parent.get(key)
    return _instant(key, value if type(value) is str else _word(key, value)) if value else None


@lru_cache(maxsize=4096)
def _instant(key: str, stamp: str) -> Instant | None:
    # Go writes an unset time as the year 1, and a container that never started has the year 1970.
    if stamp.startswith(("0001-", "1970-01-01")):
        return None
    try:
        return parse_instant(_word(key, stamp))
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def latest(*instants: Instant | None) -> Instant | None:
    last = None
    for at in instants:
        if at and (last is None or at > last):
            last = at
    return last


def resources(parent: Json, key: str) -> dict[str, int]:
    return parse_resources({_word(key, name): amount for name, amount in mapping(parent, key).items()})


def amounts(parent: Json, key: str) -> dict[str, int]:
    """As `resources`, with the names that only a quota knows."""
    named = {_word(key, name): quantity for name, quantity in mapping(parent, key).items()}
    return {name: parse_amount(name, named[name]) for name in sorted(named)}


def amount(parent: Json, key: str) -> int | None:
    return None if parent.get(key) is None else parse_amount(key, text(parent, key))


class Memo(Generic[T]):
    """Remembers what was read from equal input: a gang's pods share a spec, and so do one pod's versions.

    Threads may share it.
    """

    _CAPACITY = 4096

    def __init__(self, read: Callable[..., T]) -> None:
        self._read = read
        self._known: dict[bytes, T] = {}

    def __call__(self, *parts: Any) -> T:
        try:
            # Format 2 has no back-references, so equal data gives equal bytes.
            key = hashlib.sha256(marshal.dumps(parts, 2)).digest()
        except ValueError:
            return self._read(*parts)
        if (value := self._known.get(key)) is None:
            if len(self._known) >= self._CAPACITY:
                self._known.clear()
            value = self._known[key] = self._read(*parts)
        return value
