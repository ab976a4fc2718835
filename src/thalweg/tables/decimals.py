"""Settles cells such as 1,234 and 1.234, which have two readings, by the cells that have one."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from thalweg.tables.cells import Readings

ADVICE = 'give the decimal mark, as decimal="," or decimal="." (--decimal)'


@dataclass
class Decimals:
    """What one file or frame has shown of its decimal marks."""

    given: str | None = None
    semicolons: bool = False  # between the cells, which is done to make room for decimal commas
    shown: dict[str | None, set[str]] = field(default_factory=dict)  # by column
    taken: dict[str, str] = field(default_factory=dict)  # the mark that rows were read with

    def observe(self, name: str | None, cells: Iterable[Readings]) -> None:
        """A column that is not in use has no name here."""
        self.shown.setdefault(name, set()).update(
            "," if point is None else "."
            for point, comma in cells
            if (point is None) != (comma is None)
        )

    def mark(self, name: str, written: str) -> str | None:
        """The mark to read a doubtful cell with, which holds the sign `written`; None if unclear.

        A column's own cells speak first, then the other columns, then the separator.
        """
        if self.given:
            return self.given
        usual, own = "," if self.semicolons else ".", self.shown.get(name)
        shown = own or set().union(*self.shown.values())
        if len(shown) != 1:
            return usual if written == usual and not shown else None
        (mark,) = shown
        if own or mark == usual:
            return mark
        # What goes against the separator must come from a column in use, and not from dates such
        # as 01.03 or lists such as 1,2. Even so it is too little to make thousands of a cell.
        in_use = any(marks for column, marks in self.shown.items() if column is not None)
        return mark if in_use and written == mark else None

    def contradicted(self, name: str) -> bool:
        """Whether earlier rows were read with a mark that the column has since shown not to use."""
        shown = self.shown.get(name)
        return bool(
            shown and not self.given and name in self.taken and self.taken[name] not in shown
        )
