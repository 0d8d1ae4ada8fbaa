"""Evaluates DRA's device selectors, with the quantities and versions that Kubernetes adds to CEL."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias

from lahar.domain.devices import Device
from lahar.domain.quantities import parse_amount
from lahar.domain.resources import CPU

SelectorFault: TypeAlias = Literal["unreadable", "fails"]
"""We cannot evaluate it, as after redaction; it gives an error for this device, in Kubernetes too."""

_LONGEST = 10 * 1024
"""The API server's own limit."""
_TEXT = re.compile(r"""["']([^"'\\]*)["']""")
_VERSION = re.compile(r"(\d{1,19})\.(\d{1,19})\.(\d{1,19})(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)


def selects(expression: str, driver: str, device: Device) -> bool | SelectorFault:
    reads_device = re.search("attributes|capacity|allowMultiple", expression)
    return _evaluate(expression, driver, device) if reads_device else _selects_driver(expression, driver)


@lru_cache(maxsize=1024)
def _selects_driver(expression: str, driver: str) -> bool | SelectorFault:
    return _evaluate(expression, driver, Device(name=""))


def _evaluate(expression: str, driver: str, device: Device) -> bool | SelectorFault:
    if (program := _compiled(expression)) is None:
        return "unreadable"
    try:
        versions = {name: _version(text) for name, text in device.versions.items()}
        capacity = {name: amount / (1000 if name == CPU else 1) for name, amount in device.capacity.items()}
        seen = {
            "driver": driver,
            "allowMultipleAllocations": device.is_shareable,
            "attributes": _by_domain({**device.attributes, **versions}, driver, expression),
            "capacity": _by_domain(capacity, driver, expression),
        }
        result = program.eval(data={"device": seen}).value()
    except (RuntimeError, ValueError):
        return "unreadable"
    return result if isinstance(result, bool) else "fails"


def _by_domain(values: Mapping[str, Any], driver: str, expression: str) -> dict[str, dict[str, Any]]:
    """A domain that the device lacks is an empty map, and no error."""
    domains: dict[str, dict[str, Any]] = {text: {} for text in _TEXT.findall(expression)}
    for qualified, value in values.items():
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    return domains


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    try:
        return _environment().compile(expression) if 0 < len(expression) <= _LONGEST else None
    except RuntimeError:
        return None


def _quantity(text: str) -> float:
    whole = parse_amount("", text)
    return parse_amount(CPU, text) / 1000 if whole < 2**40 else float(whole)


def _version(text: str) -> bytes:
    """Bytes that sort as semantic versions do."""
    if not (match := _VERSION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version")
    labels = (f"0{part:0>20}" if part.isdigit() else f"1{part}" for part in (match[4] or "").split("."))
    return " ".join((*(f"{match[n]:0>20}" for n in (1, 2, 3)), *(labels if match[4] else "2"))).encode()


@cache
def _environment() -> Any:
    """A quantity is a double and a version is bytes. A selector that Kubernetes accepts has no other use for either."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    kind = cel.Type
    quantity, version, both = kind.DOUBLE, kind.BYTES, ([kind.DOUBLE] * 2, [kind.BYTES] * 2)

    def method(name: str, result: cel.Type, body: Callable[..., Any], *forms: list[cel.Type]) -> cel.FunctionDecl:
        is_member = forms[0][0] != kind.STRING
        overloads = [cel.Overload(f"{name}{n}", result, form, is_member, body) for n, form in enumerate(forms)]
        return cel.FunctionDecl(name, overloads)

    functions = [
        method("quantity", quantity, _quantity, [kind.STRING]),
        method("semver", version, _version, [kind.STRING]),
        method("compareTo", kind.INT, lambda a, b: (a > b) - (a < b), *both),
        method("isGreaterThan", kind.BOOL, lambda a, b: a > b, *both),
        method("isLessThan", kind.BOOL, lambda a, b: a < b, *both),
        method("asInteger", kind.INT, int, [quantity]),
        method("asApproximateFloat", kind.DOUBLE, float, [quantity]),
        method("isInteger", kind.BOOL, float.is_integer, [quantity]),
        method("add", quantity, lambda a, b: a + b, [quantity, quantity], [quantity, kind.INT]),
        method("sub", quantity, lambda a, b: a - b, [quantity, quantity], [quantity, kind.INT]),
        method("major", kind.INT, lambda v: int(v.split()[0]), [version]),
        method("minor", kind.INT, lambda v: int(v.split()[1]), [version]),
        method("patch", kind.INT, lambda v: int(v.split()[2]), [version]),
    ]
    return cel.NewEnv(
        variables={"device": kind.Map(kind.STRING, kind.DYN)},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
            ext_lists.ExtLists(),
        ],
        functions=functions,
    )
