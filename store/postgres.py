"""The log in a PostgreSQL schema, which several processes can share.

Whatever takes the log's lock is sent as one message that ends in COMMIT. The server runs it without waiting for
the client, so a process that is paused or cut off can never keep the lock from the one that takes over.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from eventsourcing.persistence import Notification, PersistenceError
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore, PostgresFactory
from eventsourcing.utils import Environment
from psycopg.abc import PQGen
from psycopg.rows import DictRow, dict_row, tuple_row
from psycopg.sql import SQL, Composed, Identifier

from lahar.store.backend import GuardedRecorder
from lahar.store.errors import HeadMoved, LogFull, LogUnavailable
from lahar.store.format import FORMAT_VERSION
from lahar.store.mapper import Row

_T = TypeVar("_T")

LOCK_SECONDS = 10
ANSWER_SECONDS = 300
_ROWS_A_SECOND = 5000
"""A large append is given longer."""

_COLUMNS = "originator_id, originator_version, topic, state, notification_id"
_SELECT = f"SELECT {_COLUMNS} FROM {{events}}"
_HEAD = "SELECT coalesce(max(notification_id), 0) FROM {events}"
_HAS_TABLE = "EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = {table_name})"
# A later part is given the rights that were granted on the one before it.
_CREATE = f"""BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('lahar_format'));
    DO $create$ DECLARE each record; BEGIN IF NOT {_HAS_TABLE} THEN
        {{table}};
        CREATE UNIQUE INDEX ON {{events}} (notification_id);
        IF to_regclass({{format}}) IS NULL THEN
            CREATE TABLE lahar_format AS SELECT {{version}} AS version;
            CREATE OR REPLACE FUNCTION lahar_refuse() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN RAISE EXCEPTION 'the log is append-only'; END $$;
        END IF;
        CREATE TRIGGER refuse_changes BEFORE UPDATE OR DELETE OR TRUNCATE ON {{events}}
            FOR EACH STATEMENT EXECUTE FUNCTION lahar_refuse();
        ALTER TABLE {{events}} ENABLE ALWAYS TRIGGER refuse_changes;
        FOR each IN SELECT (aclexplode(relacl)).* FROM pg_class WHERE oid = to_regclass({{previous}}) LOOP
            EXECUTE concat('GRANT ', each.privilege_type, ' ON ', {{name}}, ' TO ',
                CASE WHEN each.grantee = 0 THEN 'PUBLIC' ELSE each.grantee::regrole::text END);
        END LOOP;
    END IF; END $create$; COMMIT"""
_STAGE = f"""BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{LOCK_SECONDS}s';
    CREATE TEMPORARY TABLE IF NOT EXISTS lahar_staged
        (LIKE {{events}}, PRIMARY KEY (originator_id, originator_version))"""
# An advisory lock, since LOCK TABLE would need the right to UPDATE. The head is read and the rows are added in one
# statement, so that a writer which does not take this lock can fail an append but never have it dropped unnoticed.
_COMMIT = f"""SELECT pg_advisory_xact_lock({{name}}::regclass::oid::bigint);
    WITH added AS (
        INSERT INTO {{events}} ({_COLUMNS}) SELECT {_COLUMNS} FROM lahar_staged WHERE ({_HEAD}) = {{after}} RETURNING 1
    ), stamped AS (
        INSERT INTO lahar_format SELECT {FORMAT_VERSION}
        WHERE EXISTS (SELECT FROM added) AND (SELECT max(version) FROM lahar_format) < {FORMAT_VERSION}
    ) {_HEAD};
    TRUNCATE lahar_staged; COMMIT"""
_VERSIONS = """SELECT stream, coalesce(
        (SELECT max(originator_version) FROM lahar_staged WHERE originator_id = stream),
        (SELECT max(originator_version) FROM {events} WHERE originator_id = stream))
    FROM unnest(%s::text[]) AS stream"""


class Connection(psycopg.Connection[DictRow]):
    """No setting of the server's ends a commit that waits for a standby, or helps when the server itself hangs."""

    seconds: float = ANSWER_SECONDS

    def wait(self, gen: PQGen[_T], *arguments: Any, **options: Any) -> _T:
        try:
            return super().wait(_within(self.seconds, gen), *arguments, **options)
        except TimeoutError:
            self.close()
            raise psycopg.OperationalError(f"it gave no answer in {self.seconds:.0f} s") from None


def _within(seconds: float, steps: PQGen[_T]) -> PQGen[_T]:
    """psycopg resumes this several times a second, with nothing ready while the server is silent."""
    deadline = time.monotonic() + seconds
    try:
        awaited = next(steps)
        while (ready := (yield awaited)) or time.monotonic() < deadline:
            awaited = steps.send(ready)
    except StopIteration as end:
        result: _T = end.value
        return result
    raise TimeoutError


def table_of(part: int) -> str:
    return "stored_events" if part == 1 else f"stored_events_{part:06}"


def connect(conninfo: str, seconds: float) -> Connection:
    connection = Connection.connect(conninfo, autocommit=True, row_factory=dict_row)
    connection.seconds = seconds
    return connection


def explain(name: str, error: Exception) -> LogUnavailable:
    cause = str(error).strip().partition("\n")[0]
    if "No space left on device" in cause:
        return LogFull(f"{name} could not grow: its disk is full. The log is as it was; free some space.")
    return LogUnavailable(f"{name} is unavailable: {cause.rstrip('.')}.")


class Datastore(PostgresDatastore):
    """Takes every libpq parameter, and connects on demand: a pool would report any failure as its own timeout."""

    def __init__(self, conninfo: str, schema: str, seconds: float) -> None:
        super().__init__("", "", "", "", "", schema=schema, originator_id_type="text")
        self._conninfo, self._seconds = conninfo, seconds
        self._idle: list[Connection] = []

    def register_type_adapters(self) -> None:
        """Rows are copied in, so the library's composite type is not needed."""

    @contextmanager
    def get_connection(self) -> Iterator[Connection]:
        try:
            connection = self._working_connection()
            try:
                yield connection
            except BaseException:
                connection.close()
                raise
            self._idle.append(connection)
        except psycopg.Error as error:
            raise PersistenceError(str(error)) from None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _working_connection(self) -> Connection:
        with suppress(IndexError):
            while True:
                connection, started = self._idle.pop(), time.monotonic()
                connection.seconds = self._seconds
                try:
                    connection.execute("", prepare=False)
                except psycopg.Error:
                    connection.close()
                    if time.monotonic() - started >= self._seconds:
                        raise
                else:
                    return connection
        return connect(self._conninfo, self._seconds)


class Factory(PostgresFactory):
    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self.datastore = Datastore(
            env["POSTGRES_CONNINFO"], env["POSTGRES_SCHEMA"], float(env["POSTGRES_ANSWER_SECONDS"])
        )


class PostgresRecorder(PostgresApplicationRecorder, GuardedRecorder):
    datastore: Datastore

    def __init__(self, datastore: PostgresDatastore, *, name: str, part: int) -> None:
        super().__init__(datastore, events_table_name=table_of(part))
        self._name, self._part = name, part
        self._events = Identifier(datastore.schema, self.events_table_name)

    def prepare(self) -> None:
        def quoted(table: str) -> str:
            return Identifier(self.datastore.schema, table).as_string()

        names = {"table_name": self.events_table_name, "name": self._events.as_string()}
        names |= {"format": quoted("lahar_format"), "previous": quoted(table_of(self._part - 1))}
        with self.datastore.get_connection() as connection:
            if not connection.execute(_sql(f"SELECT WHERE {_HAS_TABLE}", self._events, **names)).rowcount:
                table = self.sql_create_statements[self.create_table_statement_index]
                statement = _sql(_CREATE, self._events, table=table, version=FORMAT_VERSION, **names)
                connection.execute(statement, prepare=False)

    def size(self) -> int:
        with self.datastore.get_connection() as connection:
            rows = connection.execute("SELECT pg_total_relation_size(%s) AS size", [self._events.as_string()])
            return int(rows.fetchall()[0]["size"])

    @contextmanager
    def appending(self) -> Iterator["_PostgresAppender"]:
        """Rows are staged without the lock, and the head is checked again under it."""
        with self.datastore.get_connection() as connection:
            cursor = connection.cursor(row_factory=tuple_row)
            cursor.execute(_sql(_STAGE, self._events), prepare=False)
            appender = _PostgresAppender(cursor, self._events)
            yield appender
            commit = _sql(_COMMIT, self._events, name=self._events.as_string(), after=appender.after)
            connection.seconds += appender.rows / _ROWS_A_SECOND
            cursor.execute(commit, prepare=False)
            cursor.nextset()
            [(head,)] = cursor.fetchall()
        if head != appender.after:
            raise HeadMoved(self._name, appender.after, head)

    def select_positions(self, positions: Sequence[int]) -> Sequence[Notification]:
        statement = _sql(f"{_SELECT} WHERE notification_id = ANY(%s::bigint[]) ORDER BY notification_id", self._events)
        with self.datastore.get_connection() as connection:
            rows = connection.cursor(row_factory=tuple_row).execute(statement, [list(positions)], binary=True)
            return [Notification(*row) for row in rows]

    def is_protected(self) -> bool:
        statement = """SELECT 1 FROM pg_trigger
            WHERE tgrelid = %s::regclass AND tgname = 'refuse_changes' AND tgenabled IN ('O', 'A')"""
        with self.datastore.get_connection() as connection:
            return bool(connection.execute(statement, [self._events.as_string()]).fetchall())


class _PostgresAppender:
    def __init__(self, cursor: psycopg.Cursor[tuple[Any, ...]], events: Identifier) -> None:
        self._cursor, self._events = cursor, events
        cursor.execute(_sql(f"{_SELECT} ORDER BY notification_id DESC LIMIT 1", events))
        self._last = next((Notification(*row) for row in cursor.fetchall()), None)
        self.after = self._last.id if self._last else 0
        self.rows = 0

    def last(self) -> Notification | None:
        return self._last

    def versions(self, streams: Sequence[str]) -> dict[str, int]:
        # Planned afresh, since a plan that was made while the tables were empty would scan them.
        self._cursor.execute(_sql(_VERSIONS, self._events), [list(streams)], prepare=False)
        return {stream: version for stream, version in self._cursor.fetchall() if version}

    def insert(self, first_position: int, rows: Sequence[Row]) -> None:
        self.rows += len(rows)
        with self._cursor.copy(f"COPY lahar_staged ({_COLUMNS}) FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["text", "bigint", "text", "bytea", "bigint"])
            for position, row in enumerate(rows, first_position):
                copy.write_row((*row, position))


def _sql(template: str, events: Identifier, **values: object) -> Composed:
    return SQL(template).format(events=events, **values)
