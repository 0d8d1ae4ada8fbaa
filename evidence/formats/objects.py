"""Lists, watch streams, manifests and pasted objects, and the scheduler's config among them."""

from collections.abc import Callable

from lahar.domain.errors import InputError
from lahar.domain.identity import UNNAMED, Kind, namespace_of
from lahar.domain.kinds import NAMESPACED
from lahar.evidence import releases
from lahar.evidence.formats.component_errors import error_in
from lahar.evidence.formats.configs import config_in
from lahar.evidence.formats.klog import KlogReader
from lahar.evidence.formats.notices import last_seen, read_notice
from lahar.evidence.intake.objects import messages_in
from lahar.evidence.kubernetes.fields import Json, entries, integer, latest, lenient_integer, mapping, text
from lahar.evidence.kubernetes.objects import Version, kind_listed, kind_of, last_written, read_object
from lahar.evidence.kubernetes.workloads import is_workload, read_workload
from lahar.evidence.observations import UNKNOWN_NAMESPACE, Act, Observation, Origin
from lahar.evidence.records import ObjectRecord, Tally
from lahar.evidence.survey import ObjectFile, Survey


class ObjectReader:
    """Reads one file."""

    def __init__(self, survey: Survey, stage: Callable[[Observation], None], klog: KlogReader) -> None:
        self._survey, self._stage, self._klog = survey, stage, klog
        self._object_file, self._number = ObjectFile(), len(survey.object_files)
        self._notices: set[tuple[object, ...]] = set()
        self.fault: InputError | None = None
        """The first whole object that is invalid."""
        survey.object_files.append(self._object_file)

    def read(self, record: ObjectRecord, tally: Tally) -> None:
        try:
            is_used = self._observe(record, tally)
        except ValueError as error:
            if not (record.partial or record.watch_type or _is_fragment(record.value)):
                self.fault = self.fault or InputError(record.place.file, record.place.line, str(error))
            tally.leave_out(record.place, str(error), f"kind: {record.value.get('kind')}")
            return
        if is_used:
            tally.used += 1
        else:
            tally.ignored += 1

    def _observe(self, record: ObjectRecord, tally: Tally) -> bool:
        value, source = record.value, str(record.place)
        if record.watch_type in ("BOOKMARK", "ERROR"):
            return False
        kind = kind_of(value)
        has_error = self._note_errors(record, is_modelled=kind is not None)
        if kind:
            metadata = mapping(value, "metadata")
            if not metadata.get("name") and (prefix := text(metadata, "generateName")):
                value = {**value, "metadata": {**metadata, "name": f"{prefix}{record.place.line}"}}
            version = read_object(value, kind, partial=record.partial)
            assert version is not None
            if kind == "pod" and "scheduler" in version.name:
                note_image(value, source, self._survey)
            if "managedFields" in metadata and (written := last_written(value) or 0) > (version.shown_at or 0):
                version = version._replace(shown_at=written)
            self._survey.note_start(version)
            self._count_pods(version, value)
            self._place(record, version, source, has_namespace=kind not in NAMESPACED or "namespace" in metadata)
            return True
        if record.listed and (kind := kind_listed(value)):
            self._note_empty(kind, value)
            return True
        if value.get("kind") == "Event":
            return record.watch_type != "DELETED" and (self._notice(value, source) or has_error)
        if is_workload(value):
            template = mapping(mapping(value, "spec"), "template")
            return note_image(template, source, self._survey) or self._workload(record, tally) or has_error
        if record.watch_type != "DELETED" and (config := config_in(value, source)):
            self._survey.configs.append(config)
            tally.saw("config")
            return True
        return has_error

    def _note_errors(self, record: ObjectRecord, *, is_modelled: bool) -> bool:
        """In an Event of any object, or in the status of a pod or a workload."""
        value, status = record.value, record.value.get("status")
        if value.get("kind") == "Event":
            about = mapping(value, "involvedObject") or mapping(value, "regarding")
            messages = [value.get("message") or value.get("note")] if value.get("type") != "Normal" else []
        elif isinstance(status, dict) and (status.get("phase") == "Failed" or not is_modelled):
            about, messages = {**mapping(value, "metadata"), "kind": value.get("kind")}, list(messages_in(status))
        else:
            return False
        errors = [error for message in messages if isinstance(message, str) and (error := error_in(message))]
        for error in errors:
            if (kind := kind_of(about)) and (name := text(about, "name")) not in ("", UNNAMED):
                error = error._replace(about=kind, object_name=f"{text(about, 'namespace')}/{name}".lstrip("/"))
            self._klog.quotes.note_undated(record.place, error)
        return bool(errors)

    def _workload(self, record: ObjectRecord, tally: Tally) -> bool:
        """The pods that it made may be in the evidence, so a fault in it is no reason to refuse the rest."""
        try:
            shown = None if record.partial or record.watch_type == "DELETED" else read_workload(record.value)
        except ValueError as error:
            tally.leave_out(record.place, str(error), f"kind: {record.value.get('kind')}")
            return False
        if shown:
            self._survey.workloads[shown.spec.kind, shown.name] = shown.spec, str(record.place)
        return shown is not None

    def _note_empty(self, kind: Kind, listing: Json) -> None:
        object_file = self._object_file
        object_file.shown.add(kind)
        object_file.listed.add(kind)
        object_file.has_only_manifests = False
        object_file.raw_version = lenient_integer(mapping(listing, "metadata"), "resourceVersion") or 0

    def _count_pods(self, version: Version, value: Json) -> None:
        if version.kind in ("podgroup", "vcjob"):
            self._object_file.running[f"{version.kind}/{version.name}"] = integer(mapping(value, "status"), "running")
        elif version.kind == "pod" and (spec := version.spec):
            self._object_file.members[f"podgroup/{spec.group}"] += 1
            if spec.owner:
                self._object_file.members[f"vcjob/{namespace_of(version.name)}/{spec.owner.name}"] += 1

    def _place(self, record: ObjectRecord, version: Version, source: str, *, has_namespace: bool) -> None:
        object_file, kind, number = self._object_file, version.kind, version.resource_version
        namespace, _, bare = version.name.rpartition("/")
        name = version.name if has_namespace else f"{UNKNOWN_NAMESPACE}/{bare}"
        is_repeat = (identity := (kind, version.name)) in object_file.names
        if record.watch_type:
            object_file.watched.add(kind)
            if object_file.first_change is None and (is_repeat or record.watch_type != "ADDED"):
                object_file.first_change = number or 0
        if object_file.first_change is None:
            object_file.names.add(identity)
        object_file.is_moving |= is_repeat
        object_file.namespaces.add(namespace)
        if version.spec is not None:
            object_file.shown.add(kind)
            if record.listed and not record.partial:
                object_file.listed.add(kind)
        if number is not None or version.shown_at is not None or record.partial:
            object_file.has_only_manifests = False
            object_file.latest_versions[kind] = max(object_file.latest_versions.get(kind, 0), number or 0)
            object_file.shown_at = latest(object_file.shown_at, version.shown_at)
            self._survey.shown.add(number, version.shown_at)
        origin: Origin = "object-file" if object_file.first_change is None or not record.watch_type else "watch"
        act: Act = "gone" if record.watch_type == "DELETED" else "show"
        seen = Observation(kind, name, act, origin, source, uid=version.uid, version=version, object_file=self._number)
        if record.logged:
            self._klog.date_by(record.logged, seen)
        else:
            self._stage(seen)

    def _notice(self, event: Json, source: str) -> bool:
        seen_at = last_seen(event)
        self._survey.notices.extend(seen_at)
        self._object_file.shown_at = latest(self._object_file.shown_at, seen_at)
        if (notice := read_notice(event, source)) is None:
            return False
        self._object_file.namespaces.add(notice.name.rpartition("/")[0])
        self._survey.notices.extend(notice.at)
        if (identity := (notice.name, notice.uid, notice.at, notice.detail)) not in self._notices:
            self._notices.add(identity)
            self._stage(notice._replace(object_file=self._number))
        return True


def note_image(pod: Json, source: str, survey: Survey) -> bool:
    """Whether this pod, or template of one, runs a Volcano scheduler whose image names its release."""
    images = (text(container, "image") for container in entries(mapping(pod, "spec"), "containers"))
    clue = next(filter(None, map(releases.from_image, images)), None)
    if clue:
        survey.clues.setdefault(clue, source)
    return clue is not None


def _is_fragment(value: Json) -> bool:
    """People paste parts of objects, and such a part is no reason to refuse the rest."""
    metadata = value.get("metadata")
    return kind_of(value) is not None and not (isinstance(metadata, dict) and metadata.get("name"))
