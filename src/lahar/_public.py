"""Where the names in `lahar.__all__` are defined."""

from lahar.domain.errors import LaharError as LaharError
from lahar.replay.diagnosis import diagnose as diagnose
from lahar.replay.events import select_events as select_events
from lahar.replay.evictions.listing import evictions as evictions
from lahar.replay.importing.importer import ImportOptions as ImportOptions
from lahar.replay.importing.importer import import_evidence as import_evidence
from lahar.replay.incident import replay_incident as replay_incident
from lahar.replay.core.recording import Recording as Recording
from lahar.store.redaction import redacted_lines as redacted_lines
from lahar.simulation.scheduling import schedule as schedule
from lahar.simulation.simulate import simulate as simulate
from lahar.simulation.whatif import whatif as whatif
from lahar.replay.state import state_at as state_at
from lahar.replay.core.subjects import Reference as Reference
from lahar.replay.verification import verify as verify
from lahar.replay.why.explainer import explain as explain
from lahar.store.export import export_lines as export_lines
from lahar.store.log import Log as Log
