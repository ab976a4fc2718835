"""What every kind of table offers: its column names, and its cells in batches of rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from thalweg import checks
from thalweg.errors import InputError
from thalweg.native.structs import Integers, Vector
from thalweg.tables.cells import Decimals

BATCH_CELLS = 2_000_000


@dataclass
class Cells:
    """One column of one batch. Where a code is not negative, the cell is that one of `texts`."""

    numbers: Vector  # NaN where the cell is empty or text
    codes: Integers | None = None
    texts: Sequence[str] = ()
    categorical: bool = False  # the table itself says so


@dataclass
class Batch:
    columns: list[Cells]
    decimals: Decimals = Decimals.PLAIN
    origin: str = ""  # " of a.csv", where there are several files
    first_row: int = 1
    done: float = 0.0  # the share of the table read so far, if that is known


@dataclass
class Table:
    names: list[str]  # "" for a column without one
    in_memory: bool = True
    size: int = 0  # bytes on disk

    def plain_columns(self, names: Sequence[str]) -> list[Vector] | None:
        """The columns themselves, if they are float arrays with nothing to convert or leave out."""
        return None

    def batches(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Batch]:
        raise NotImplementedError


def position(names: Sequence[str], name: object, origin: str = "") -> int:
    """Where a column stands, or an error that offers the nearest names."""
    found = [index for index, known in enumerate(names) if known == name]
    if len(found) > 1:
        raise InputError(f"{len(found)} columns{origin} are named {name!r}; rename all but one")
    if not found:
        listed = checks.listing(repr(known[:40]) for known in names if known)
        hint = checks.suggestion(str(name), names) or f"; the columns are {listed}"
        raise InputError(f"there is no column {name!r}{origin}{hint}")
    return found[0]
