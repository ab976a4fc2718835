"""Tables in files. DuckDB streams CSV and Parquet; no path or name is ever part of its SQL."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from thalweg.errors import InputError
from thalweg.extras import require
from thalweg.native.threads import thread_count
from thalweg.tables.cells import Decimals, decimals_of, tidy
from thalweg.tables.delimited import not_utf8, sniff
from thalweg.tables.frames import Frame, from_arrow
from thalweg.tables.sheets import find_header, refuse_total
from thalweg.tables.table import BATCH_CELLS, Batch, Table, position

# A short cut for the cells that have one reading. The rest come to `cells.number` as text.
_PLAIN_NUMBER = {
    Decimals.POINT: "try_cast({0} as double)",
    Decimals.PLAIN: "try_cast({0} as double)",
    Decimals.COMMA: "try_cast(if(contains({0}, '.'), null, replace({0}, ',', '.')) as double)",
    Decimals.DOUBTFUL: r"try_cast(if(regexp_matches({0}, '\.\d{{3}}\s*$'), null, {0}) as double)",
}
_NUMERIC = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal|boolean")


def matching(pattern: str | os.PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file, or a pattern such as {path / '*.csv'}")
    if not (files := [file for file in found if file.is_file()]):
        raise InputError(f"there is no file {path}")
    return files


def open_file(path: Path, expected: Collection[str], decimals: Decimals | None) -> Table:
    kind = path.suffix.lower()
    if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _workbook(path, expected, decimals)
    return _Parquet(path) if kind in (".parquet", ".pq") else _Delimited(path, expected, decimals)


class Files(Table):
    """One or more files, whose columns are matched by name."""

    def __init__(
        self, paths: list[Path], expected: Collection[str], decimals: Decimals | None
    ) -> None:
        self._paths, self._expected, self._decimals = paths, expected, decimals
        self._first = open_file(paths[0], expected, decimals)
        super().__init__(
            self._first.names, in_memory=False, size=sum(p.stat().st_size for p in paths)
        )

    def batches(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Batch]:
        for index, path in enumerate(self._paths):
            table = open_file(path, self._expected, self._decimals) if index else self._first
            origin = f" of {path.name}" * (len(self._paths) > 1)
            for name in names:
                position(table.names, name, origin)
            for batch in table.batches(names, as_text):
                batch.origin, batch.done = origin, (index + min(batch.done, 1)) / len(self._paths)
                yield batch


class _Streamed(Table):
    path: Path
    decimals = Decimals.PLAIN
    rows = 1.0  # an estimate

    def open(self, connection: Any) -> tuple[Any, str]:
        """The relation, and SQL that is not null in a row that has more cells than the header."""
        raise NotImplementedError

    def batches(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Batch]:
        import duckdb

        row = 1
        with _connect() as connection:
            try:
                relation, surplus = self.open(connection)
                places = [position(self.names, name) for name in names]
                wanted = {at: self.names[at] in as_text for at in places}
                pairs = [2 * list(wanted).index(at) for at in places]
                rows = max(BATCH_CELLS // len(names), 2048)
                for part in self._cells(relation, wanted, surplus).to_arrow_reader(rows):
                    *columns, extra = part.columns
                    if extra.null_count < len(part):
                        at = row + extra.is_valid().index(True).as_py()
                        raise InputError(
                            f"row {at:,} of {self.path.name} has more cells than the header; put"
                            " quotes around any cell that holds the separator"
                        )
                    cells = [from_arrow(columns[at + 1], columns[at]) for at in pairs]
                    yield Batch(
                        cells, self.decimals, first_row=row, done=(row + len(part)) / self.rows
                    )
                    row += len(part)
            except (duckdb.Error, OSError, RuntimeError) as error:
                raise _explained(self.path, error) from None

    def _cells(self, relation: Any, wanted: dict[int, bool], surplus: str) -> Any:
        """For each column, the numbers that it plainly holds and the text of its other cells.

        `wanted` says, by position, whether a column is to be text whatever it holds.
        """
        first, second = [], []
        for index, as_text in wanted.items():
            cell, kind = f"#{index + 1}", relation.types[index].id
            if as_text or not (kind == "varchar" or _NUMERIC.fullmatch(kind)):
                number, text = "null::double", f"{cell}::varchar"
            elif kind == "varchar":
                number, text = _PLAIN_NUMBER[self.decimals].format(cell), cell
            else:
                number, text = f"{cell}::double", "null::varchar"
            first.append(f"{number} as n{index}, {text} as t{index}")
            second.append(f"coalesce(n{index}, 'nan'), if(n{index} is null, t{index}, null)")
        return relation.project(", ".join([*first, f"{surplus} as more"])).project(
            ", ".join([*second, "more"])
        )


class _Delimited(_Streamed):
    def __init__(self, path: Path, expected: Collection[str], decimals: Decimals | None) -> None:
        self.path, self._dialect = path, sniff(path, expected)
        self.decimals = decimals or self._dialect.decimals
        self.rows = path.stat().st_size / self._dialect.row_bytes
        super().__init__(self._dialect.names)

    def open(self, connection: Any) -> tuple[Any, str]:
        columns = [f"c{j}" for j in range(len(self.names) + 1)]
        relation = connection.read_csv(
            glob.escape(str(self.path.resolve())),
            columns=dict.fromkeys(columns, "varchar"),
            auto_detect=False,
            header=False,
            null_padding=True,
            strict_mode=False,
            hive_partitioning=False,
            **self._dialect.options,
        )
        return relation.filter(
            f"coalesce({', '.join(columns[1:])}, nullif(trim(c0), '')) is not null"
        ), f"nullif(trim({columns[-1]}), '')"


class _Parquet(_Streamed):
    def __init__(self, path: Path) -> None:
        import duckdb

        self.path = path
        with _connect() as connection:
            try:
                relation = self.open(connection)[0]
                self.rows = max(len(relation), 1)
            except duckdb.Error as error:
                raise _explained(path, error) from None
            super().__init__(
                [
                    "" if name.startswith("__index_level") else tidy(name)
                    for name in relation.columns
                ]
            )

    def open(self, connection: Any) -> tuple[Any, str]:
        return connection.read_parquet(
            glob.escape(str(self.path.resolve())), hive_partitioning=False
        ), "null::varchar"


def _connect() -> Any:
    import duckdb

    settings: dict[str, Any] = {"threads": thread_count(), "autoinstall_known_extensions": False}
    connection = duckdb.connect(config=settings)
    connection.sql("set enable_progress_bar = false")
    return connection


def _explained(path: Path, error: Exception) -> BaseException:
    if "interrupted" in str(error).lower():
        return KeyboardInterrupt()
    if "Invalid unicode" in str(error):
        return not_utf8(path)
    reason = " ".join(str(error).split("Possible ")[0].split())
    return InputError(f"cannot read {path.name}: {reason[:400]}")


def _workbook(path: Path, expected: Collection[str], decimals: Decimals | None) -> Table:
    """The first sheet that has an expected column."""
    require("fastexcel", "xlsx", "Reading a workbook")
    import fastexcel
    import pyarrow.compute

    found = []
    try:
        book = fastexcel.read_excel(path)
        for name in book.sheet_names:
            grid = book.load_sheet(name, header_row=None, dtypes="string", eager=True)
            head = [[cell or "" for cell in row.values()] for row in grid[:400].to_pylist()]
            if any(map(any, head)):
                found.append((find_header(head, expected), name, grid, head))
                if found[-1][0].sure:
                    break
    except fastexcel.FastExcelError as error:
        raise _explained(path, error) from None
    if not found:
        raise InputError(f"{path.name} has no sheet with a table")
    header, name, grid, head = found[-1] if found[-1][0].sure else found[0]
    refuse_total([cell or "" for cell in grid[-1:].to_pylist()[0].values()], head, path.name)
    rows = grid[header.first_row :]
    rows = rows.filter(pyarrow.compute.coalesce(*rows.columns).is_valid())
    data = pyarrow.table(rows).rename_columns([str(j) for j in range(grid.num_columns)])
    frame = Frame(data, decimals or decimals_of(c for row in head for c in row if "," in c))
    frame.names = header.names
    return frame
