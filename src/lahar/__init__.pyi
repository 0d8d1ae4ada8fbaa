"""The public names, for type checkers and for the lazy loader."""

from .domain.errors import LaharError as LaharError
from .replay.diagnosis import diagnose as diagnose
from .replay.events import select_events as select_events
from .replay.evictions.listing import evictions as evictions
from .replay.importing.importer import ImportOptions as ImportOptions
from .replay.importing.importer import import_evidence as import_evidence
from .replay.incident import replay_incident as replay_incident
from .replay.core.recording import Recording as Recording
from .store.redaction import redacted_lines as redacted_lines
from .simulation.scheduling import schedule as schedule
from .simulation.simulate import simulate as simulate
from .simulation.starts.forecaster import forecast_start as forecast_start
from .simulation.starts.forecaster import forecast_starts as forecast_starts
from .simulation.whatif import whatif as whatif
from .replay.state import state_at as state_at
from .replay.core.subjects import Reference as Reference
from .replay.usage import usage as usage
from .replay.verification import verify as verify
from .replay.why.explainer import explain as explain
from .store.export import export_lines as export_lines
from .store.log import Log as Log
from .replay.lint.linter import lint as lint
from .cluster.snapshot import take_snapshot as take_snapshot
