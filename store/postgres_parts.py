"""The parts of a log in PostgreSQL: the tables `stored_events`, `stored_events_000002` and so on, in one schema."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import psycopg
from eventsourcing.utils import get_topic
from psycopg.conninfo import make_conninfo
from psycopg.sql import SQL, Identifier

from lahar.domain.errors import LaharError
from lahar.store.backend import Backend
from lahar.store.format import require_readable
from lahar.store.postgres import ANSWER_SECONDS, Connection, Factory, PostgresRecorder, connect, explain, table_of
from lahar.store.postgres_url import parse_url, printable

LIVE_ANSWER_SECONDS = 10

# So that a server which has gone silent is noticed. The URL can override each of them.
_DEFAULTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "fallback_application_name": "lahar",
}
_TABLE = re.compile("stored_events(?:_([0-9]{6,}))?")
_SURVEY = """SELECT current_schema() AS schema,
    ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()) AS tables"""


class TableParts:
    def __init__(self, url: str, *, is_live: bool) -> None:
        parameters = parse_url(url)
        self._name, self._conninfo = printable(parameters), make_conninfo(**_DEFAULTS | parameters)
        self._seconds = LIVE_ANSWER_SECONDS if is_live else ANSWER_SECONDS

    def numbers(self) -> list[int]:
        return self._survey()[1]

    def first_to_try(self) -> int:
        return (self.numbers() or [1])[-2:][0]

    def backend(self, number: int, *, create: bool) -> Backend:
        (schema, numbers), name = self._survey(), self._name
        if not (create or numbers):
            raise LaharError(f"{name} holds no log. Make one with `lahar import`, `lahar record` or `lahar serve`.")
        if not (create or number in numbers):
            raise LaharError(f"{name} has no part {number}. It has those from {numbers[0]} to {numbers[-1]}.")
        settings = {
            "PERSISTENCE_MODULE": get_topic(Factory),
            "POSTGRES_CONNINFO": self._conninfo,
            "POSTGRES_SCHEMA": schema,
            "POSTGRES_ANSWER_SECONDS": str(self._seconds),
            **dict.fromkeys(("POSTGRES_DBNAME", "POSTGRES_HOST", "POSTGRES_USER", "POSTGRES_PASSWORD"), "unused"),
        }
        return Backend(name, None, settings, partial(PostgresRecorder, name=name, part=number), partial(explain, name))

    def address(self, number: int) -> str:
        return f"{self._name}{'&' if '?' in self._name else '?'}part={number}"

    def publish(self, number: int) -> None:
        """The tables' names say which is the newest."""

    def delete(self, number: int) -> None:
        with self._connection() as connection:
            connection.execute(SQL("DROP TABLE IF EXISTS {}").format(Identifier(self._survey()[0], table_of(number))))

    def _survey(self) -> tuple[str, list[int]]:
        """The schema that holds the log, or will, and its parts. Raises for one that holds anything else."""
        with self._connection() as connection:
            schema, tables = connection.execute(_SURVEY).fetchall()[0].values()
            if schema is None:
                raise LaharError(
                    f"{self._name} has no schema on its search_path that this user may use. Create it, or grant USAGE."
                )
            numbers = sorted(int(match[1] or 1) for match in map(_TABLE.fullmatch, tables) if match)
            if "lahar_format" in tables:
                for row in connection.execute("SELECT version FROM lahar_format"):
                    require_readable(self._name, row["version"])
            elif numbers:
                raise LaharError(
                    f"{self._name} has a stored_events table that is not a Lahar log. It was left as it was."
                )
        return schema, numbers

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with connect(self._conninfo, self._seconds) as connection:
                yield connection
        except psycopg.Error as error:
            raise explain(self._name, error) from None
