"""The cluster at a moment, as tables."""

from collections import Counter

from lahar.cli.terminal import say, table
from lahar.cli.views.events import details
from lahar.domain.identity import Kind, subject
from lahar.domain.instants import format_instant
from lahar.domain.kinds import KINDS
from lahar.domain.resources import PODS, Resources
from lahar.domain.units import by_importance, counted, figure
from lahar.replay.state import NodeState, ObjectState, PodGroupState, State

_MOST_ROWS = 20


def show_state(state: State, *, everything: bool) -> None:
    if not state.position:
        say(" ".join(state.notes), "strong")
        return
    statuses = Counter(pod.status for pod in state.pods.values())
    pods = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
    say(f"At {format_instant(state.at)} (position {state.position}):", "strong")
    shown = f"{counted(len(state.pods), 'pod')}{f' ({pods})' if pods else ''} and {counted(len(state.nodes), 'node')}"
    say(f"The log shows {shown}.")
    for note in state.notes:
        say(note, "warning")
    at_least = "" if state.sums_are_complete else "+"
    limit = None if everything else _MOST_ROWS
    _section(
        ("QUEUE", "RESOURCE", "ALLOCATED", "REQUESTED", "DESERVED", "REPORTED", "CAPABILITY"), _queue_rows(state), None
    )
    groups = sorted(
        state.podgroups.items(), key=lambda item: (item[1].phase == "Completed", item[1].phase == "Running")
    )
    _section(
        ("PODGROUP", "QUEUE", "PHASE", "PLACED", "PODS", "MINIMUM"),
        [_group_row(name, group, at_least) for name, group in groups],
        limit,
    )
    resources = _resources(
        *(node.used for node in state.nodes.values()), *(n.allocatable for n in state.nodes.values())
    )
    _section(
        ("NODE", "STATUS", *(name.upper() for name in resources)),
        [
            (name, _health(node), *(_usage(node, each, at_least) for each in resources))
            for name, node in state.nodes.items()
        ],
        limit,
    )
    if everything or not state.podgroups:
        rows = [(name, pod.status, pod.node, pod.podgroup) for name, pod in state.pods.items()]
        _section(("POD", "STATUS", "NODE", "PODGROUP"), list(rows), limit)
    others = [(kind, name, each) for kind, objects in state.others.items() for name, each in objects.items()]
    if everything:
        _section(("OBJECT", "STATUS", "SPEC"), [_object_row(*each) for each in others], None)
    elif others:
        say()
        counts = ", ".join(f"{KINDS[kind].words} ({len(objects):,})" for kind, objects in state.others.items())
        say(f"--all also shows {counts}.", "faint")


def _object_row(kind: Kind, name: str, state: ObjectState) -> tuple[object, ...]:
    return subject(kind, name), details(state.status or {}), "?" if state.spec is None else details(state.spec)


def _section(header: tuple[str, ...], rows: list[tuple[object, ...]], limit: int | None) -> None:
    if rows:
        say()
        table(header, rows[:limit])
        if limit and len(rows) > limit:
            say(f"and {len(rows) - limit:,} more: --all shows them.", "faint")


def _group_row(name: str, group: PodGroupState, at_least: str) -> tuple[object, ...]:
    minimum = "?" if group.min_member is None else group.min_member
    return name, group.queue or "?", group.phase or "?", f"{group.placed}{at_least}", f"{group.pods}{at_least}", minimum


def _queue_rows(state: State) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for name, queue in state.queues.items():
        label = name if queue.state in ("Open", None) else f"{name} ({queue.state})"
        columns = queue.allocated, queue.requested, queue.deserved, queue.reported
        resources = _resources(*columns, queue.capability)
        for resource in resources:
            cells = [_cell(amounts, resource) for amounts in columns]
            if not state.sums_are_complete:
                cells[:2] = (f"{cell}+" for cell in cells[:2])
            limited = queue.capability is None or resource in queue.capability
            rows.append((label, resource, *cells, _cell(queue.capability, resource) if limited else None))
        if not resources:
            held = "0" if state.sums_are_complete else "?"
            others = queue.deserved, queue.reported, queue.capability
            rows.append((label, None, held, held, *("?" if amounts is None else None for amounts in others)))
    return rows


def _resources(*amounts: Resources | None) -> list[str]:
    names = {name for each in amounts for name, amount in (each or {}).items() if amount and name != PODS}
    return sorted(names, key=by_importance)


def _cell(amounts: Resources | None, resource: str) -> str:
    return "?" if amounts is None else figure(resource, amounts.get(resource, 0))


def _usage(node: NodeState, resource: str, at_least: str) -> str:
    return f"{_cell(node.used, resource)}{at_least} / {_cell(node.allocatable, resource)}"


def _health(node: NodeState) -> str:
    return (
        "?" if node.ready is None else ("Ready" if node.ready else "NotReady") + (",Cordoned" if node.cordoned else "")
    )
