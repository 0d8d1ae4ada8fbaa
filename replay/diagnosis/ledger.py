"""The running totals, under the names that the scene imports."""

from lahar.projections.totals import Totals, Touched

__all__ = ["Ledger", "Touched"]

Ledger = Totals
