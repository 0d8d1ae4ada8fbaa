"""What every projection implements."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from sqlite_utils import Database

from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry
from lahar.projections.table import Table


class Fold(ABC):
    """Turns entries into rows. It starts from the cluster at its checkpoint, and keeps no other state between runs."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Raise it when the rows for the same log would differ: the tables are then rebuilt."""
    tables: ClassVar[tuple[Table[Any], ...]]

    def __init__(self, cluster: Cluster, database: Database) -> None:
        self.cluster, self.database = cluster, database
        self._rows: dict[Table[Any], list[Any]] = {table: [] for table in self.tables}

    @abstractmethod
    def advance(self, entry: Entry) -> None:
        """Apply the entry to the cluster and add its rows."""

    def finish(self) -> int:
        """The position to resume from. Rows after it are provisional, and are made again by the next run."""
        return self.cluster.position

    def rows(self, table: Table[Any]) -> list[Any]:
        """The rows that are waiting to be written."""
        return self._rows[table]

    def flush(self) -> None:
        for table, rows in self._rows.items():
            table.write(self.database, rows)
            rows.clear()
