"""What every projection implements."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from sqlite_utils import Database

from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry
from lahar.projections.table import Table
from lahar.store.log import Log


class Fold(ABC):
    """Turns entries into rows. It starts from the cluster at its checkpoint, and keeps no other state between runs."""

    name: ClassVar[str]
    tables: ClassVar[tuple[Table[Any], ...]]

    def __init__(self, cluster: Cluster, database: Database) -> None:
        self.cluster, self.database = cluster, database
        self._rows: dict[Table[Any], list[Any]] = {table: [] for table in self.tables}

    @abstractmethod
    def advance(self, entry: Entry) -> None:
        """Apply the entry to the cluster and add its rows."""

    def finish(self) -> None:  # noqa: B027
        """Add the rows that are due because the log ends here."""

    @staticmethod
    def settled(log: Log, position: int) -> int:
        """How far the rows of a log that ends at this position are final. The next run starts from there."""
        return position

    def rows(self, table: Table[Any]) -> list[Any]:
        """The rows that are waiting to be written."""
        return self._rows[table]

    def flush(self) -> None:
        for table, rows in self._rows.items():
            table.write(self.database, rows)
            rows.clear()
