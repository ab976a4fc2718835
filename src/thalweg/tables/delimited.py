"""Works out how a CSV or TSV file is laid out, from its first and last lines.

DuckDB's own guess is not used: after one ragged line it may take the whole file for one column,
or skip rows of data as if they were a title.
"""

import csv
import gzip
import io
import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thalweg.errors import InputError
from thalweg.tables.cells import Decimals, decimals_of
from thalweg.tables.sheets import find_header, refuse_total

_SEPARATORS = "\t;|, "  # the earlier wins: commas also turn up inside numbers, and spaces anywhere
_HEAD_LINES, _HEAD_CHARACTERS, _TAIL_BYTES = 400, 4_000_000, 20_000


@dataclass(frozen=True)
class Dialect:
    names: list[str]
    decimals: Decimals
    row_bytes: float
    options: dict[str, Any]  # for DuckDB's read_csv


def sniff(path: Path, expected: Collection[str]) -> Dialect:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            text = stream.read(1 << 16)
            while (
                text.count("\n") < 30
                and len(text) < _HEAD_CHARACTERS
                and (more := stream.read(1 << 18))
            ):
                text += more
            whole = not stream.read(1)
        if "\0" in text[:200]:
            raise UnicodeError
        text = text if whole else text[: text.rfind("\n") + 1]
        separator = next((s for s in _SEPARATORS if _splits_evenly(text, s)), ",")
        rows, ends = _rows(text, separator)
    except (UnicodeError, gzip.BadGzipFile, EOFError):
        raise not_utf8(path) from None
    except csv.Error as error:
        raise InputError(f"cannot read {path.name} as a table: {error}") from None
    header = find_header(rows, expected)
    data = rows[header.first_row :]
    if opener is open:
        refuse_total(_last_row(path, separator), data, path.name)
    options = {
        "sep": separator,
        "skiprows": ends[header.first_row],
        "quotechar": '"',
        "escapechar": '"',
        "parallel": ends[-1] == len(rows),  # DuckDB cannot split a file whose cells span lines
    }
    decimals = decimals_of(itertools.chain(*data), semicolons=separator == ";")
    return Dialect(header.names, decimals, len(text) / len(rows), options)


def not_utf8(path: Path) -> InputError:
    return InputError(f'{path.name} is not UTF-8 text; save it again as "CSV UTF-8"')


def _rows(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the number of lines before each and after the last."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ")
    rows, ends = [], [0]
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    return rows, ends


def _splits_evenly(text: str, separator: str) -> bool:
    if separator not in text:
        return False
    lines = [line for line in text.split("\n")[:_HEAD_LINES] if line.strip() and line[0] != "#"]
    counts = [len(row) for row in _rows("\n".join(lines), separator)[0]]
    later = counts[len(counts) // 2 :]  # past any title
    usual, times = Counter(later).most_common(1)[0] if later else (0, 0)
    return usual > 1 and 2 * times >= len(later) and counts.count(usual) >= min(2, len(counts))


def _last_row(path: Path, separator: str) -> list[str]:
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        lines = stream.read().decode(errors="replace").strip(f"{separator} \r\n").splitlines()
    return next(csv.reader(lines[-1:], delimiter=separator), [])
