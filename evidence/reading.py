"""Every input into staged observations. A failure here has touched nothing."""

from collections.abc import Iterable
from datetime import tzinfo

from lahar.domain.instants import Instant
from lahar.evidence.formats.audit import AuditReader
from lahar.evidence.formats.klog import KlogReader
from lahar.evidence.formats.klog_config import logged_config
from lahar.evidence.formats.klog_cycles import read_cycles
from lahar.evidence.formats.klog_lines import Line, line_order
from lahar.evidence.formats.klog_replicas import Replicas
from lahar.evidence.formats.klog_skew import work_out_skews
from lahar.evidence.formats.klog_ties import InWrittenOrder
from lahar.evidence.formats.klog_time import NO_CALENDAR, Calendar, work_out_calendar
from lahar.evidence.formats.objects import ObjectReader
from lahar.evidence.observations import Observation, subject_key
from lahar.evidence.records import GKE_AUDIT, AuditRecord, KlogRecord, ProseRecord, Record, Tally
from lahar.evidence.staging import Spool, Stage
from lahar.evidence.survey import Survey


class Reading:
    def __init__(self, stage: Stage) -> None:
        self.survey, self._stage = Survey(), stage
        self.observations: Spool[Observation] = Spool(stage, subject_key)
        self._lines: Spool[Line] = Spool(stage, line_order)
        self._ordered = InWrittenOrder(self._lines.add)
        self._audit = AuditReader(self.survey, self.observations.add)

    def read(self, records: Iterable[Record], tally: Tally) -> None:
        """One file."""
        klog, objects = KlogReader(self.survey, self._ordered.add, self.observations.add), None
        for record in records:
            if isinstance(record, AuditRecord):
                self._audit.read(record, tally)
            elif isinstance(record, KlogRecord):
                klog.read(record, tally)
            elif isinstance(record, ProseRecord):
                klog.quotes.read(record, tally)
            else:
                objects = objects or ObjectReader(self.survey, self.observations.add, klog)
                objects.read(record, tally)
        if objects and objects.fault and not tally.is_ticket:
            raise objects.fault
        klog.finish()
        self._ordered.finish()
        self.survey.is_from_gke |= GKE_AUDIT in tally.formats

    def finish(self, year: int | None, zone: tzinfo | None, log_time: Instant | None) -> Calendar | None:
        """The scheduler's logs come last, since their year and zone are taken from everything else."""
        survey = self.survey
        if survey.hides_pod_status:
            survey.bodiless.add("pod")
        if not len(self._lines):
            return None
        if (replicas := Replicas(self._lines)).has_aliases:
            as_read, self._lines = self._lines, Spool(self._stage, line_order)
            for line in replicas.renamed(as_read):
                self._lines.add(line)
        if survey.logs_config and not survey.configs and (config := logged_config(self._lines)):
            survey.configs.append(config)
        shown = max((object_file.shown_at or 0 for object_file in survey.object_files), default=0)
        reference = survey.audit.last or shown or log_time
        calendar = work_out_calendar(self._lines, _lazily(self.observations), reference, year, zone)
        work_out_skews(self._lines, _lazily(self.observations), calendar or NO_CALENDAR, survey)
        read_cycles(self._lines, calendar or NO_CALENDAR, survey, self.observations.add)
        return calendar


def _lazily(observations: Iterable[Observation]) -> Iterable[Observation]:
    """Sorting them is wasted unless someone looks."""
    yield from observations
