"""The annotations of shared GPUs. Any text is valid to Kubernetes, so a broken one means nothing and is no error."""

from lahar.domain.vgpu import VGpuAssignment, VGpuCard, VGpuOptions, VGpuShare
from lahar.evidence.kubernetes.fields import GO_TRUE, Json, text, whole_number

REGISTER = "volcano.sh/node-vgpu-register"
ASSIGNED_CARDS = "volcano.sh/vgpu-ids-new"
ASSIGNED_NODE = "volcano.sh/vgpu-node"
BIND_PHASE = "volcano.sh/bind-phase"

_ONLY_TYPES = "nvidia.com/use-gputype"
_EXCEPT_TYPES = "nvidia.com/nouse-gputype"
MODE = "volcano.sh/vgpu-mode"
_GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"
_OPTIONS = frozenset((_ONLY_TYPES, _EXCEPT_TYPES, MODE, _GROUP_POLICY))
_ASSIGNMENT = frozenset((ASSIGNED_CARDS, ASSIGNED_NODE, BIND_PHASE))

POD_ANNOTATIONS = _OPTIONS | _ASSIGNMENT


def read_cards(annotations: Json) -> tuple[VGpuCard, ...]:
    """Each is `id,slots,memory,type,healthy,mode:`. Older device plugins write no mode."""
    return tuple(
        VGpuCard(
            id=card,
            slots=whole_number(slots) or 0,
            memory=whole_number(memory) or 0,
            type=card_type,
            healthy=healthy in GO_TRUE,
            mode=mode[0] if mode else "",
        )
        for card, slots, memory, card_type, healthy, *mode in _records(text(annotations, REGISTER), 5)
    )


def read_assignment(annotations: Json) -> VGpuAssignment | None:
    """Each share is `card,type,memory,cores:`, and `;` stands between containers."""
    if _ASSIGNMENT.isdisjoint(annotations):
        return None
    assigned = text(annotations, ASSIGNED_CARDS)
    return VGpuAssignment(
        containers=tuple(map(_shares, assigned.split(";"))) if assigned else (),
        node=text(annotations, ASSIGNED_NODE) or None,
        is_confirmed=text(annotations, BIND_PHASE) == "success",
    )


def read_options(annotations: Json) -> VGpuOptions | None:
    def types(key: str) -> tuple[str, ...] | None:
        return tuple(text(annotations, key).split(",")) if key in annotations else None

    if _OPTIONS.isdisjoint(annotations):
        return None
    return VGpuOptions(
        only_types=types(_ONLY_TYPES),
        except_types=types(_EXCEPT_TYPES),
        mode=text(annotations, MODE) or None,
        spreads_group=text(annotations, _GROUP_POLICY) == "spread",
    )


def _shares(container: str) -> tuple[VGpuShare, ...]:
    return tuple(
        VGpuShare(card=card, type=card_type, memory=whole_number(memory) or 0, cores=whole_number(cores) or 0)
        for card, card_type, memory, cores, *_ in _records(container, 4)
    )


def _records(encoded: str, fields: int) -> list[list[str]]:
    return [record for part in encoded.split(":") if len(record := part.split(",")) >= fields]
