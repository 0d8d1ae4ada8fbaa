"""The questions that the server answers, each as the bytes of its answer."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple, TypeAlias

from cachetools import LRUCache
from fastapi import HTTPException
from pydantic_core import to_json

from lahar.domain.errors import LaharError
from lahar.domain.identity import namespace_of, subject
from lahar.domain.kinds import NAMESPACED
from lahar.replay.core.answer import Answer
from lahar.replay.core.moments import moment_of
from lahar.replay.core.recording import Recording
from lahar.replay.core.subjects import Reference, parse_reference
from lahar.replay.diagnosis import Diagnosis
from lahar.replay.live.following import Follower, Round
from lahar.replay.live.hiding import Screen
from lahar.replay.live.team_answers import team_diagnosis, team_report, team_usage
from lahar.replay.report.reporting import IncidentReport, report_of
from lahar.replay.usage import Grouping, Usage, usage
from lahar.replay.why.explainer import Explainer, part_about
from lahar.simulation.starts.forecaster import forecast_start
from lahar.store.errors import DamagedEvent, LogUnavailable
from lahar.web.packing import pack
from lahar.web.server.lanes import DEADLINE_SECONDS, Lane, unavailable
from lahar.web.server.metrics import cluster_metrics

Namespaces: TypeAlias = frozenset[str] | None
"""Those that a user may see. None is the whole cluster."""

DRAWN_EVENTS = 50_000
"""The page draws the log's newest events."""
_KEPT_BYTES = 32 << 20
_LEDGER_SECONDS = 60
_FORBIDDEN = "You see only the namespaces whose pods you may list, and the queues that they use."


class WhyRequest(NamedTuple):
    reference: Reference
    at: str | None
    uid: str | None
    remedies: bool | None
    """None tries them where that is quick."""
    start: bool


class _Kept(NamedTuple):
    round: int
    content: bytes


class _Warm(NamedTuple):
    round: int
    recording: Recording
    explainer: Explainer
    close: Callable[[], None]


class Questions:
    """An answer is worked out once in each round for all who may see the same namespaces."""

    def __init__(self, follower: Follower) -> None:
        self._follower, self.title = follower, Path(follower.name).name
        self._lanes = {name: Lane(name) for name in ("lists", "why", "past", "trials", "page", "metrics")}
        self._kept: LRUCache[Hashable, _Kept] = LRUCache(_KEPT_BYTES, lambda kept: len(kept.content) + 1000)
        self._keeping = Lock()
        self._prepared: dict[int, _Warm] = {}
        """By round. Whoever pops one owns it."""
        # Each of these is used by one lane alone.
        self._warm: _Warm | None = None
        self._report: tuple[int, IncidentReport] | None = None
        self._ledger: tuple[int, float, Usage] | None = None

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()
        self._discard_prepared()
        if self._warm:
            self._warm.close()

    def prepare(self, coming: Round) -> None:
        """A round's first `why` rebuilds the cluster, and the rest share it. Asking it here spares a reader."""
        warm = self._warmed(coming)
        # If it fails, whoever asks the same is told so. Following the log must go on.
        with suppress(Exception):
            for wait in coming.diagnosis.waits[:1]:
                warm.explainer.explain(parse_reference([wait.subject]), remedies=False)
        self._discard_prepared()
        self._prepared[coming.number] = warm
        self._keep(("waits", None), _Kept(coming.number, to_json(coming.diagnosis.waits)))

    def _discard_prepared(self) -> None:
        for number in list(self._prepared):
            if unused := self._prepared.pop(number, None):
                unused.close()

    def _warmed(self, seen: Round) -> _Warm:
        with ExitStack() as stack:
            recording = stack.enter_context(self._follower.recording(seen))
            return _Warm(seen.number, recording, self._explainer(recording), stack.pop_all().close)

    async def latest(self) -> Round:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self._follower.failing_since is None:
            if self._follower.latest:
                return self._follower.latest
            if time.monotonic() > deadline:
                raise unavailable("The log is still being read.")
            await asyncio.sleep(0.05)
        raise unavailable("The log cannot be read just now. The server's output says why.")

    async def waits(self, namespaces: Namespaces) -> bytes:
        return await self._answer(
            "lists", ("waits", namespaces), lambda seen: to_json(self._diagnosis(seen, namespaces).waits)
        )

    async def findings(self, namespaces: Namespaces) -> bytes:
        def work(seen: Round) -> bytes:
            return to_json(self._diagnosis(seen, namespaces, without="waits").findings)

        return await self._answer("lists", ("findings", namespaces), work)

    async def page(self, namespaces: Namespaces) -> bytes:
        def work(seen: Round) -> bytes:
            with self._follower.recording(seen) as recording:
                if not self._report or self._report[0] != seen.number:
                    after = max(seen.head.position - DRAWN_EVENTS, 0)
                    self._report = seen.number, report_of(recording, seen.diagnosis, self.title, after=after)
                whole = self._report[1]
                shown = whole if namespaces is None else team_report(whole, Screen(recording, namespaces))
                return to_json(pack([shown]))

        return await self._answer("page", ("page", namespaces), work)

    async def usage(self, namespaces: Namespaces, by: Grouping, since: str | None, until: str | None) -> bytes:
        def work(seen: Round) -> bytes:
            with self._follower.recording(seen) as recording:
                whole = usage(recording, by, since, until)
                return to_json(whole if namespaces is None else team_usage(whole, Screen(recording, namespaces)))

        return await self._answer("page", ("usage", namespaces, by, since, until), work)

    async def metrics(self, namespaces: Namespaces) -> bytes:
        def work() -> bytes:
            with self._follower.recording(seen) as recording:
                number, made_at, ledger = self._ledger or (0, 0, None)
                if ledger is None or (number != seen.number and time.monotonic() - made_at > _LEDGER_SECONDS):
                    self._ledger = seen.number, time.monotonic(), (ledger := usage(recording))
                if namespaces is None:
                    return cluster_metrics(seen.head, seen.diagnosis, ledger)
                screen = Screen(recording, namespaces)
                return cluster_metrics(seen.head, team_diagnosis(seen.diagnosis, screen), team_usage(ledger, screen))

        seen = await self.latest()
        return await self._lanes["metrics"].run(work)

    async def why(self, namespaces: Namespaces, asked: WhyRequest) -> bytes:
        def now(seen: Round) -> bytes:
            if not self._warm or self._warm.round != seen.number:
                earlier, self._warm = self._warm, self._prepared.pop(seen.number, None) or self._warmed(seen)
                if earlier:
                    earlier.close()
            return self._explain(self._warm.recording, self._warm.explainer, namespaces, asked)

        def afresh(seen: Round) -> bytes:
            with self._follower.recording(seen) as recording:
                return self._explain(recording, None, namespaces, asked)

        kind, name = asked.reference
        if namespaces is not None and kind in NAMESPACED and namespace_of(name or "") not in namespaces:
            raise HTTPException(403, _FORBIDDEN)
        lane = "trials" if asked.remedies or asked.start else "past" if asked.at else "why"
        return await self._answer(lane, (asked, namespaces), now if lane == "why" else afresh)

    def _explain(self, whole: Recording, warm: Explainer | None, namespaces: Namespaces, asked: WhyRequest) -> bytes:
        reference, at, uid, remedies, start = asked
        with part_about(whole, reference, at, uid) as recording:
            moment_of(recording, at)
            screen = None if namespaces is None else Screen(recording, namespaces)
            if screen and not screen.shows(subject(reference.kind, reference.name or "")):
                raise HTTPException(403, _FORBIDDEN)
            explainer = warm if warm and recording is whole else self._explainer(recording)
            with _not_found(reference, is_screened=bool(screen)):
                parts: list[Answer] = [explanation := explainer.explain(reference, at, uid, remedies=remedies)]
                if start:
                    job = parse_reference([explanation.subject])
                    parts.append(forecast_start(recording, job, at, uid, self._follower.volcano_version))
            shown = (part.model_dump(mode="json") for part in (screen.hide(parts) if screen else parts))
            return to_json({key: value for part in shown for key, value in part.items()})

    def _explainer(self, recording: Recording) -> Explainer:
        return Explainer(recording, self._follower.volcano_version, is_brief=True)

    def _diagnosis(self, seen: Round, namespaces: Namespaces, without: str = "findings") -> Diagnosis:
        if namespaces is None:
            return seen.diagnosis
        with self._follower.recording(seen) as recording:
            return team_diagnosis(seen.diagnosis.model_copy(update={without: ()}), Screen(recording, namespaces))

    def _keep(self, key: Hashable, answer: _Kept) -> None:
        with self._keeping:
            if self._kept.getsizeof(answer) <= _KEPT_BYTES:
                self._kept[key] = answer

    async def _answer(self, lane: str, key: Hashable, work: Callable[[Round], bytes]) -> bytes:
        def kept() -> bytes | None:
            with self._keeping:
                found = self._kept.get(key)
            return found.content if found and found.round >= asked_in.number else None

        def work_once() -> bytes:
            if (content := kept()) is None:
                seen = self._follower.latest or asked_in
                self._keep(key, _Kept(seen.number, content := work(seen)))
            return content

        asked_in = await self.latest()
        return kept() or await self._lanes[lane].run(work_once)


@contextmanager
def _not_found(reference: Reference, *, is_screened: bool) -> Iterator[None]:
    """The usual message suggests similar names. Screening it would tell whether the one that was typed exists."""
    try:
        yield
    except (LogUnavailable, DamagedEvent):
        raise
    except LaharError as error:
        plain = f"The log has nothing to explain of {reference.kind} {reference.name} by then."
        raise HTTPException(404, plain if is_screened else error) from None
