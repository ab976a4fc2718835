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
    shown: dict[str, set[str]] = field(default_factory=dict)  # by column
    taken: dict[str, str] = field(default_factory=dict)  # the mark that rows were read with

    def observe(self, name: str, cells: Iterable[Readings]) -> None:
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
        own = self.shown.get(name)
        shown = own or set().union(*self.shown.values())
        if not shown:
            return written if (written == ",") == self.semicolons else None
        if len(shown) > 1:
            return None
        if shown == {","} and written == "." and not (own or self.semicolons):
            return None  # a neighbour's comma is too little to make thousands of 1.234
        return next(iter(shown))

    def contradicted(self, name: str) -> bool:
        """Whether earlier rows were read with a mark that the column has since shown not to use."""
        shown = self.shown.get(name)
        return bool(
            shown and not self.given and name in self.taken and self.taken[name] not in shown
        )
