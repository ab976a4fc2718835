"""A path or a pattern, as one table."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from thalweg.errors import InputError
from thalweg.tables.table import Batch, Options, Selection, Sought, Table, position


def matching(pattern: str | os.PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file, or a pattern such as {path / '*.csv'}")
    if not (files := [file for file in found if file.is_file()]):
        raise InputError(f"there is no file {path}")
    return files


def open_file(path: Path, sought: Sought, options: Options) -> Table:
    kind = path.suffix.lower()
    if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
        from thalweg.tables.workbook import open_workbook

        return open_workbook(path, sought, options)
    if kind in (".parquet", ".pq"):
        from thalweg.tables.parquet import Parquet

        return Parquet(path, options)
    from thalweg.tables.text.delimited import Delimited

    return Delimited(path, sought, options)


class Files(Table):
    """One or more files, whose columns are matched by name."""

    def __init__(self, paths: list[Path], sought: Sought, options: Options) -> None:
        self._paths, self._sought, self._options = paths, sought, options
        self._first = first = open_file(paths[0], sought, options)
        size = sum(path.stat().st_size for path in paths)
        super().__init__(first.names, first.index, first.notes, in_memory=False, size=size)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        for index, path in enumerate(self._paths):
            table = open_file(path, self._sought, self._options) if index else self._first
            for name in selection.names:
                position(table.names, name, f" of {path.name}")
            for batch in table.batches(selection):
                batch.done = (index + min(batch.done, 1)) / len(self._paths)
                yield batch
