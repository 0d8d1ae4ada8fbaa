"""The eventsourcing application behind a log."""

from eventsourcing.application import Application
from eventsourcing.persistence import InfrastructureFactory
from eventsourcing.utils import Environment, EnvType

from lahar.store.backend import Backend, GuardedRecorder
from lahar.store.mapper import EntryMapper


class LogApplication(Application[str]):
    name = "stored"  # PostgreSQL's table is named after it: stored_events.
    log_section_size = 1000

    mapper: EntryMapper
    recorder: GuardedRecorder

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        super().__init__({"ORIGINATOR_ID_TYPE": "text", **backend.settings})

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        """Without os.environ, where a stray CIPHER_KEY or PERSISTENCE_MODULE would change what is stored."""
        return Environment(name, env)

    def construct_mapper(self) -> EntryMapper:
        return EntryMapper()

    def construct_recorder(self) -> GuardedRecorder:
        factory: InfrastructureFactory = self.factory
        return self._backend.recorder(factory.datastore)  # type: ignore[attr-defined]
