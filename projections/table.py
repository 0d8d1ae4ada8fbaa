"""A projection table, declared by the type of its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args, get_type_hints

from sqlite_utils import Database

Row = TypeVar("Row", bound=tuple[Any, ...])


@dataclass(frozen=True, eq=False)
class Table(Generic[Row]):
    """Rows are only added. What is learnt later of a row is a new version of it."""

    name: str
    row_type: type[Row]
    key: tuple[str, ...] = ("position",)
    indexes: tuple[tuple[str, ...], ...] = ()
    stamp: str = "position"
    """The column that holds the position of the event that produced the row."""
    view: str | None = None
    """For a table of versions: the name of a view that shows the latest of each row."""

    @property
    def shown_as(self) -> str:
        return self.view or self.name

    def create(self, database: Database) -> None:
        columns = {name: (*get_args(hint), hint)[0] for name, hint in get_type_hints(self.row_type).items()}
        table = database.table(self.name)
        table.drop(ignore=True)
        table.create(columns, pk=self.key[0] if len(self.key) == 1 else self.key)
        for columns_of_index in self.indexes:
            table.create_index(columns_of_index)
        if self.view:
            shown = ", ".join(name for name in columns if name != self.stamp)
            latest = f"SELECT max({self.stamp}) FROM {self.name} WHERE position = version.position"
            sql = f"SELECT {shown} FROM {self.name} AS version WHERE {self.stamp} = ({latest})"
            database.create_view(self.view, sql, ignore=True)

    def write(self, database: Database, rows: Sequence[Row]) -> None:
        if rows:
            # insert_all would spend ten times as long turning the rows into dictionaries and back.
            database.conn.executemany(
                f"INSERT OR REPLACE INTO {self.name} VALUES ({','.join('?' * len(rows[0]))})", rows
            )

    def forget_after(self, database: Database, position: int) -> None:
        database.table(self.name).delete_where("position > ?", [position])

    def select(
        self, database: Database, where: str = "1", values: Sequence[object] = (), *, last: bool = False
    ) -> Iterator[Row]:
        order = "position DESC LIMIT 1" if last else ", ".join(self.key)
        row_type: Any = self.row_type
        sql = f"SELECT {', '.join(row_type._fields)} FROM {self.name} WHERE {where} ORDER BY {order}"
        return map(row_type._make, database.execute(sql, values))
