"""Resource names and quantities that do not mean what their author meant."""

import re
from collections.abc import Collection, Iterator

from lahar.domain.quantities import limited_by, parse_amount
from lahar.domain.resources import CPU, GPU, MEMORY, PODS, is_bytes, is_countable
from lahar.domain.spelling import spelling_of
from lahar.domain.units import describe_amount, some_of
from lahar.replay.lint.documents import FieldPath, LinedDocument
from lahar.replay.lint.problems import Problem

_ON_EVERY_NODE = (CPU, MEMORY, "ephemeral-storage", PODS)
_WELL_KNOWN = (
    *_ON_EVERY_NODE,
    *(GPU, "nvidia.com/gpu.shared", "nvidia.com/vgpu", "nvidia.com/pgpu", "nvidia.com/gpumem", "nvidia.com/gpucores"),
    *("amd.com/gpu", "amd.com/npu", "google.com/tpu", "volcano.sh/gpu-number", "volcano.sh/gpu-memory"),
    *("volcano.sh/vgpu-number", "volcano.sh/vgpu-memory", "volcano.sh/vgpu-cores", "volcano.sh/vgpu-memory-percentage"),
)
_PARTS = re.compile(r"([-+]?[\d.,]*\d\.?)\s*([A-Za-z]*)")
_MIB = 2**20
_MORE_THAN_A_NODE = 500_000
"""Millicores. A container that asks for as many has lost its m."""


def looks_like_a_resource(name: str) -> bool:
    return "/" in name or name in _ON_EVERY_NODE or is_bytes(name)


def check_resources(
    document: LinedDocument, path: FieldPath, quantities: dict[str, object], offered: Collection[str] | None
) -> Iterator[Problem]:
    """A wrong quantity is taken out, so that it is not reported again through every job that it would block."""
    is_container = path[-1] in ("requests", "limits")
    for name, quantity in list(quantities.items()):
        if name.startswith("$") or quantity is None:
            continue
        if fault := _of_quantity(limited_by(name), quantity, is_container=is_container):
            yield document.problem("quantity", (*path, name), f"{name}: {str(quantity)[:40]} {fault[0]}.", fault[1])
            del quantities[name]
        is_counted = name == limited_by(name) or path[-1] != "minResources"
        is_asked = str(quantity) != "0"
        if is_counted and (fault := _of_name(name, offered, is_asked=is_asked)):
            yield document.problem("unknown-resource", (*path, name), *fault)


def _of_name(name: str, offered: Collection[str] | None, *, is_asked: bool) -> tuple[str, str] | None:
    if name in _ON_EVERY_NODE or name in (offered or ()):
        return None
    if name != limited_by(name):
        return f"{name} is a ResourceQuota's name, and no node offers it.", f"Write it as {limited_by(name)}."
    is_plausible = name in _WELL_KNOWN or name.startswith("hugepages-") or not is_countable(name)
    devices = sorted(each for each in offered or () if "/" in each)
    known = [*(offered or ()), *_WELL_KNOWN]
    spelling = None if is_plausible else spelling_of(name, known)
    is_slip = spelling is not None and spelling.is_certain and "/" in name
    meant = next((each for each in (*devices, *_WELL_KNOWN) if each.endswith(f"/{name.lower().rstrip('s')}")), None)
    meant = meant or (spelling.meant if spelling else MEMORY if name.lower() in ("mem", "ram") else None)
    if offered is not None and is_countable(name) and (is_asked or is_slip):
        remedy = f"The nodes have {some_of(devices) or 'no devices'}. Correct the name, or add nodes that offer it."
        return f"No node offers {name}.", f"Spell it {meant}." if meant else remedy
    if is_slip or not (is_plausible or "/" in name):
        remedy = f"Spell it {meant}." if meant else f"Give a device its vendor's domain, as in {GPU}."
        return f"There is no resource called {name}.", remedy
    return None


def _of_quantity(name: str, quantity: object, *, is_container: bool) -> tuple[str, str] | None:
    """A clause, and the fix."""
    parts = _PARTS.fullmatch(str(quantity).strip()[:100])
    number, unit = parts.groups() if parts else ("", "")
    try:
        amount, thousandths = parse_amount(name, quantity), parse_amount(CPU, quantity)
    except ValueError:
        binary = f"{unit[0].upper()}i" if unit and unit[0].upper() in "KMGTP" and is_bytes(name) else None
        if binary and "," not in number:
            return "is not a quantity", f"Write {number}{binary}."
        return "is not a quantity", f"Write it like {'4Gi' if is_bytes(name) else '2 or 500m' if name == CPU else '2'}."
    if amount < 0:
        return "is negative", "Give 0 or more."
    if is_bytes(name):
        return _of_bytes(amount, number, unit)
    if name == CPU and unit and unit[0] in "KMGTPE":
        return f"means {describe_amount(CPU, amount)}", f"Write {number}m for millicores, or {number} for cores."
    if name == CPU and is_container and amount >= _MORE_THAN_A_NODE:
        return f"means {describe_amount(CPU, amount)} for one container", f"Write {amount // 1000}m for millicores."
    if name != CPU and is_container and thousandths % 1000 and amount < _MIB:
        return "is a fraction, and devices come whole", "Ask for a whole number, or for a shared device's own resource."
    return None


def _of_bytes(amount: int, number: str, unit: str) -> tuple[str, str] | None:
    """The API server itself writes 1.2Gi as 1288490188800m, so only the size can tell."""
    if not 0 < amount < _MIB or unit not in ("", "m", "u", "n"):
        return None
    if unit:
        return "is in fractions of a byte" if unit != "m" else "is in thousandths of a byte", f"Write {number}Mi."
    return (
        "has no unit, so it counts bytes",
        f"Write {number}{'Mi' if amount > 128 else 'Gi'}, or the unit that is meant.",
    )
