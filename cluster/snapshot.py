"""One look at a live cluster, with whatever rights the user has."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

from lahar.cluster.api import Api, ApiError, Json, version_of
from lahar.cluster.clock import now
from lahar.cluster.credentials import Access
from lahar.cluster.feeds import ConfigFeed, Feed, ObjectFeed
from lahar.cluster.journal import Journal
from lahar.cluster.notice_feed import NoticeFeed
from lahar.cluster.observing import by_time, identify
from lahar.cluster.resources import OBJECTS, PODS, QUEUES
from lahar.cluster.watching import list_in_pages, readable
from lahar.domain.aggregates.coverage import Extent
from lahar.domain.errors import LaharError
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.identity import Kind, bare_name, namespace_of
from lahar.domain.kinds import KINDS, NAMESPACED
from lahar.domain.units import listed, some_of
from lahar.domain.value import Value
from lahar.evidence import releases
from lahar.evidence.formats.objects import note_image
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.transitions import Stamp
from lahar.evidence.survey import Survey
from lahar.store.log import Log

VOLCANO_CONFIG = "volcano-system/volcano-scheduler-configmap"

_THREADS = 8
_MOST_PRESSING: tuple[Kind, ...] = ("pod", "node", "queue", "podgroup", "vcjob", "policy")

Reach = Literal["all", "namespace", "named", "nothing"]


class DeniedResource(Value):
    """What the user may not list across the cluster."""

    resource: str
    words: str
    seen: Reach
    """What was read instead: those of the one namespace, those that were asked for by name, or nothing."""


class ClusterSnapshot(NamedTuple):
    server: str
    namespace: str
    unread: tuple[DeniedResource, ...]
    names: Mapping[Kind, Sequence[str]]

    def describe_unread(self) -> str | None:
        hidden = [each.words for each in self.unread if each.seen != "namespace"]
        own = [each.words for each in self.unread if each.seen == "namespace"]
        clauses = [f"list {some_of(own, 4)} outside namespace {self.namespace}"] * bool(own)
        clauses += [f"read {some_of(hidden, 5)}"] * bool(hidden)
        return f"You may not {', or '.join(clauses)}." if clauses else None

    def absence(self, kind: Kind, name: str) -> LaharError | None:
        """Why an object is not in the snapshot. None if it is."""
        known = self.names.get(kind, ())
        if kind not in KINDS or name in known:
            return None
        if any(each.resource == KINDS[kind].resource and each.seen == "nothing" for each in self.unread):
            where = f" in namespace {self.namespace}" * (kind in NAMESPACED)
            return LaharError(f"You may not read {KINDS[kind].words}{where}, so nothing is known of {name}.")
        close = [each for each in known if bare_name(each) == bare_name(name)] or get_close_matches(name, known, 3, 0.8)
        hint = f" Did you mean {listed(close[:3], 'or')}?" if close else ""
        return LaharError(f"The cluster at {self.server} has no {kind} {name}.{hint}")


class _Look(NamedTuple):
    items: list[Any]
    version: int
    reach: Reach


class _PodFeed(ObjectFeed):
    """The image of the scheduler's own pod gives the release."""

    def __init__(self) -> None:
        super().__init__(PODS)
        self.survey = Survey()

    def read(self, manifest: Json) -> Version | None:
        version = super().read(manifest)
        if version and "scheduler" in version.name and manifest.get("status", {}).get("phase") == "Running":
            note_image(manifest, f"list-pods:{version.resource_version}", self.survey)
        return version


def take_snapshot(
    log: Log,
    kubeconfig: str | None = None,
    context: str | None = None,
    namespace: str | None = None,
    about: tuple[Kind, str | None] | None = None,
    config_map: str = VOLCANO_CONFIG,
) -> ClusterSnapshot:
    """Write the cluster as it is now into an empty log. It only reads, with `list` and `get`.

    What may not be listed across the cluster is listed in one namespace, or else fetched by name. The namespace is
    that of the object that the question is `about`, or else `namespace`, or else the context's.
    """
    require_empty(log)
    api = Api(Access(kubeconfig, context), "lahar-snapshot")
    identify(api)
    kind, name = about or (None, None)
    namespace = namespace_of(name or "") or namespace or api.namespace
    wanted = {kind: f"{namespace}/{bare_name(name)}" if kind in NAMESPACED else name} if kind and name else {}
    pods = _PodFeed()
    feeds: list[Feed] = [pods if resource is PODS else ObjectFeed(resource) for resource in OBJECTS.values()]
    feeds += [ConfigFeed(config_map), NoticeFeed(log)]

    def look(feed: Feed) -> _Look:
        return _look(api, feed, namespace, wanted.get(feed.resource.kind or "evidence"))

    with ThreadPoolExecutor(_THREADS) as pool:
        looks = dict(zip(feeds, pool.map(look, feeds), strict=True))
    queues = next(feed for feed in feeds if feed.resource is QUEUES)
    if looks[queues].reach != "all":
        looks[queues] = _with_named_queues(api, queues, looks, namespace)
    journal = Journal(log)
    _write(journal, looks, pods.survey)
    names = {kind: sorted(journal.cluster.objects(kind)) for kind in KINDS}
    return ClusterSnapshot(api.server, namespace, tuple(_unread(looks)), names)


def require_empty(log: Log) -> None:
    """A look with narrow rights would have every object that it cannot see deleted."""
    if log.head.position:
        raise LaharError(f"{log.name} already holds events. Name a new log for the snapshot.")


def _look(api: Api, feed: Feed, namespace: str, name: str | None) -> _Look:
    resource = feed.resource
    # Events are many, and only those of the one namespace bear on the question.
    tries: dict[Reach, str] = {} if resource.only else {"all": "" if resource.kind else namespace}
    if resource.kind in NAMESPACED:
        tries["namespace"] = namespace
    for reach, within in tries.items():
        try:
            return _list(api, feed, within)._replace(reach=reach)
        except ApiError as error:
            if error.code == 404 and resource.is_optional:
                return _Look([], 0, "all")
            if error.code != 403:
                hint = " Is Volcano installed?" * (error.code == 404)
                raise LaharError(f"The cluster's {resource.plural} cannot be read: {error}.{hint}") from None
    found = _fetch(api, feed, name) if (name := resource.only or name) else None
    return found._replace(reach="all") if found and resource.only else found or _Look([], 0, "nothing")


def _list(api: Api, feed: Feed, namespace: str) -> _Look:
    items, version = [], 0
    for page in list_in_pages(api, feed.resource._replace(namespace=namespace)):
        items += [readable(feed.resource, feed.read, each) for each in page.get("items") or ()]
        version = version_of(page)
    return _Look([each for each in items if each is not None], version, "all")


def _fetch(api: Api, feed: Feed, name: str) -> _Look | None:
    """None if that is forbidden too."""
    try:
        manifest = api.find(feed.resource.path(name))
    except ApiError as error:
        if error.code == 403:
            return None
        raise
    item = manifest and readable(feed.resource, feed.read, manifest)
    return _Look([item] if item else [], version_of(manifest) if manifest else 0, "named")


def _with_named_queues(api: Api, feed: Feed, looks: Mapping[Feed, _Look], namespace: str) -> _Look:
    """A team is often allowed to get its own queue, and not to list them."""
    jobs = (each for other in looks if other.resource.kind in ("vcjob", "podgroup") for each in looks[other].items)
    found, names = (
        looks[feed],
        sorted({job.spec.queue for job in jobs if job.spec and namespace_of(job.name) == namespace}),
    )
    asked = {each.name for each in found.items}
    for name in names:
        queue = None if name in asked else _fetch(api, feed, name)
        asked.add(name)
        if queue and queue.items:
            found = _Look(found.items + queue.items, max(found.version, queue.version), "named")
            names += [each.spec.parent for each in queue.items if each.spec.parent]
    return found


def _write(journal: Journal, looks: Mapping[Feed, _Look], survey: Survey) -> None:
    at = now()
    stamps = {
        feed: Stamp(at, sources=(f"list-{feed.resource.plural}:{look.version}",), witnessed=False)
        for feed, look in looks.items()
    }
    journal.add(
        by_time([each for feed in looks for each in feed.listed(journal.cluster, looks[feed].items, stamps[feed])])
    )
    if clue := releases.conclude(survey.clues):
        sources = tuple(survey.clues.values())
        journal.add(
            [
                ReleaseIdentified(
                    occurred_at=at, sources=sources, earliest=clue.earliest, latest=clue.latest, clue=clue.by
                )
            ]
        )
    reaches = {kind: look.reach for feed, look in looks.items() if (kind := feed.resource.kind) and kind in KINDS}
    extents: dict[Kind, Extent] = {
        kind: "complete" if reach == "all" else "some" for kind, reach in sorted(reaches.items()) if reach != "nothing"
    }
    denied = tuple(kind for kind, reach in reaches.items() if reach != "all")
    journal.add([CoverageEstablished(occurred_at=at, extents=extents, unfollowed=tuple(extents), denied=denied)])
    journal.store()


def _unread(looks: Mapping[Feed, _Look]) -> Iterator[DeniedResource]:
    ranks = {kind: rank for rank, kind in enumerate(_MOST_PRESSING)}
    for feed in sorted(looks, key=lambda feed: ranks.get(feed.resource.kind or "policy", len(ranks))):
        kind, plural = feed.resource.kind, feed.resource.plural
        if looks[feed].reach != "all":
            words = "Events" if kind is None else "the scheduler's config" if kind == "policy" else KINDS[kind].words
            yield DeniedResource(resource=plural, words=words, seen=looks[feed].reach)
