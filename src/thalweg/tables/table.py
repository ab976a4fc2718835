"""What every kind of table offers: its column names, and its cells in batches of rows."""

import codecs
import functools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.native.structs import Integers, Vector
from thalweg.tables.cells import Readings, name_key, not_plain_words, readings
from thalweg.tables.decimals import Decimals

BATCH_CELLS = 2_000_000
EXACT_INTEGERS = 2**53  # floats run larger ones together


class LeftOut(StrEnum):
    """Every line but the names is a row in use, or one of these."""

    TITLE = auto()
    COMMENT = auto()
    UNITS = auto()
    BLANK = auto()
    MISSING = auto()


class Options(NamedTuple):
    """What the caller knows of how a table was saved."""

    decimal: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None

    @classmethod
    def of(cls, decimal: Any, sheet: Any, encoding: Any) -> Options:
        if decimal is not None:
            checks.choice("decimal", decimal, (".", ","))
        if not (sheet is None or isinstance(sheet, str)):
            sheet = checks.count("sheet", sheet)
        try:
            if encoding is not None:
                "".encode(codecs.lookup(encoding).name)
        except LookupError, TypeError, ValueError:
            raise InputError(
                f'encoding must name a text encoding, such as "cp1252", not {encoding!r}'
            ) from None
        return cls(decimal, sheet, encoding)

    def updated(self, given: Mapping[str, Any]) -> Options:
        for name in given:
            checks.choice("an option for a table", name, self._fields)
        return self.of(*self._replace(**given))

    def refuse(self, source: str, *names: str) -> None:
        """Refuse those of the named options that were given, as not applying to this source."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"{name}= (--{name}) does not apply to {source}; leave it out")


@dataclass(frozen=True)
class Sought:
    """The names that pick out the header among a file's lines, and a sheet among others."""

    needed: Collection[str] = ()
    possible: Collection[str] = ()  # a model's names, some of which are columns

    @functools.cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(name_key, [*self.needed, *self.possible]))

    def count_in(self, names: Sequence[str]) -> int:
        return len(self.keys.intersection(map(name_key, names)))

    def places_in(self, names: Sequence[str]) -> list[int]:
        return [j for j, name in enumerate(names) if name_key(name) in self.keys]

    def met_by(self, names: Sequence[str]) -> bool:
        keys = set(map(name_key, names))
        return keys.issuperset(map(name_key, self.needed)) and not (
            self.possible and keys.isdisjoint(map(name_key, self.possible))
        )


@dataclass(frozen=True)
class Selection:
    """`as_text` columns are words whatever they hold, and `numeric` ones may hold no word."""

    names: Sequence[str]
    as_text: Collection[str] = ()
    numeric: Collection[str] = ()
    keep_missing: bool = False
    every_row: bool = False  # even one of empty cells, so that predictions line up with rows


@dataclass
class Cells:
    """One column of one batch. Where a code is not negative, the cell is that one of `texts`."""

    numbers: Vector  # NaN where the cell is empty or text
    codes: Integers | None = None
    texts: Sequence[str] = ()  # tidy
    categorical: bool = False  # the table itself says so
    ordered: bool = False  # as `texts` are; or by value, where the cells are numbers

    @functools.cached_property
    def unclear(self) -> list[int]:
        """The codes of the texts that may be something else than a word."""
        return not_plain_words(self.texts)

    @functools.cached_property
    def readings(self) -> dict[int, Readings]:
        return {code: readings(self.texts[code]) for code in self.unclear}

    def empty(self) -> Any:
        """For each cell, whether it is missing or only a rule of dashes."""
        if self.codes is None:
            return np.isnan(self.numbers)
        return np.array([not text.strip("-=") for text in self.texts] + [True])[self.codes]


class Origin(NamedTuple):
    """How a message points at a row: line 7 of a.csv."""

    unit: str = "row"
    source: str = ""

    @property
    def of(self) -> str:
        return self.source and f" of {self.source}"

    def place(self, number: int) -> str:
        return f"{self.unit} {number:,}{self.of}"


@dataclass
class Batch:
    columns: list[Cells]
    decimals: Decimals
    numbers: Any  # of its lines or rows, as the user would count them
    origin: Origin
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    done: float = 0.0  # the share of the table read so far, if that is known

    def place(self, row: int) -> str:
        return self.origin.place(self.numbers[row])


@dataclass
class Table:
    names: list[str]  # "" for a column without one
    index: Collection[str] = ()  # names of a pandas index: there when asked for, but not features
    notes: Sequence[str] = ()  # for the summary: how the table was taken
    in_memory: bool = True
    remote: bool = False  # in partitions on a cluster
    size: int = 0  # bytes on disk

    def holds_numbers(self, name: str) -> bool:
        """Whether the column's type says that it holds nothing else."""
        return False

    def plain_columns(self, names: Sequence[str]) -> list[Vector] | None:
        """The columns themselves, if they are float arrays with nothing to convert or leave out."""
        return None

    def batches(self, selection: Selection) -> Iterator[Batch]:
        raise NotImplementedError


def position(names: Sequence[str], name: str, origin: str = "") -> int:
    """Where a column stands, or an error that offers the nearest names."""
    if names.count(name) == 1:
        return names.index(name)
    found = [index for index, known in enumerate(names) if name_key(known) == name_key(name)]
    if len(found) > 1:
        raise InputError(f"{len(found)} columns{origin} are named {name!r}; rename all but one")
    if not found:
        listed = checks.listing(repr(known[:40]) for known in names if known)
        hint = checks.suggestion(name, names) or f"; the columns are {listed}"
        raise InputError(f"there is no column {name!r}{origin}{hint}")
    return found[0]
