"""What a fit says of its table: the lines that it left out, and how it took the rest."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from thalweg import checks
from thalweg.tables.cells import lookalikes
from thalweg.tables.table import LeftOut


class Report(NamedTuple):
    counts: Mapping[LeftOut, int] = {}
    remarks: Sequence[str] = ()  # of the table's own
    levels: Mapping[str, Collection[str]] = {}  # of each text column

    @property
    def notes(self) -> list[str]:
        alike = (
            f"Column {name!r} has levels that look alike but were kept apart:"
            f" {checks.listing(' and '.join(map(repr, group)) for group in groups)}."
            for name, levels in self.levels.items()
            if (groups := lookalikes(levels))
        )
        return [*self.remarks, *alike]

    def sentences(self, rows: int) -> list[str]:
        missing = self.counts.get(LeftOut.MISSING)
        used = f"{rows:,} rows used" + (
            f"; {missing:,} left out for missing values" if missing else ""
        )
        others = [
            f"{count:,} {kind} line{'s' * (count > 1)}"
            for kind in LeftOut
            if (count := self.counts.get(kind)) and kind is not LeftOut.MISSING
        ]
        return [f"{used}." + f" Not data: {', '.join(others)}." * bool(others), *self.notes]


class Reported:
    """A result that was made from a table."""

    report: Report

    @property
    def left_out(self) -> dict[str, int]:
        """How many lines were left out as title, comment, units, blank and missing."""
        return {kind.value: self.report.counts.get(kind, 0) for kind in LeftOut}

    @property
    def notes(self) -> list[str]:
        """What was noticed of the table: the sheet, row names, levels that look alike."""
        return self.report.notes

    @property
    def dropped(self) -> int:
        """The rows left out for a missing value."""
        return self.report.counts.get(LeftOut.MISSING, 0)
