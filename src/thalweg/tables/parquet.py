"""Tables in Parquet files, which read as the frames that were saved in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet

from thalweg.errors import InputError
from thalweg.tables import arrow
from thalweg.tables.cells import tidy
from thalweg.tables.decimals import Decimals
from thalweg.tables.table import (
    BATCH_CELLS,
    Batch,
    Cells,
    Options,
    Origin,
    Selection,
    Table,
    position,
)


class Parquet(Table):
    def __init__(self, path: Path, options: Options) -> None:
        options.refuse(f"Parquet, as {path.name} is", "sheet", "encoding")
        self._path, self._decimal = path, options.decimal
        with self._opened() as file:
            self._schema = file.schema_arrow
            self._ranges = arrow.pandas_ranges(self._schema, file.metadata.num_rows)
        self._keys = [*self._schema.names, *self._ranges]
        index = [tidy(name) for name in (*arrow.pandas_index(self._schema), *self._ranges)]
        names = [tidy(name) for name in self._keys]
        named = ["" if name.startswith("__index_level") else name for name in names]
        super().__init__(named, index, in_memory=False)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with pyarrow.parquet.ParquetFile(self._path, pre_buffer=False) as file:
                yield file
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"cannot read {self._path.name}: {error}") from None

    def batches(self, selection: Selection) -> Iterator[Batch]:
        names, as_text = selection.names, selection.as_text
        keys = [self._keys[position(self.names, name)] for name in names]
        categories = arrow.pandas_categories(self._schema)  # Parquet drops those of numbers
        decimals, origin, row = Decimals(self._decimal), Origin("row", self._path.name), 0
        with self._opened() as file:
            rows = max(BATCH_CELLS // len(names), 2048)
            for part in file.iter_batches(
                rows, columns=[key for key in dict.fromkeys(keys) if key not in self._ranges]
            ):
                columns = [
                    Cells(np.array(self._ranges[key][row : row + len(part)], np.float64))
                    if key in self._ranges
                    else arrow.cells(part[key], name, name in as_text)
                    for key, name in zip(keys, names, strict=True)
                ]
                for key, column in zip(keys, columns, strict=True):
                    if key in categories:
                        column.categorical, column.ordered = True, categories[key]
                numbers, row = range(row + 1, row + len(part) + 1), row + len(part)
                yield Batch(columns, decimals, numbers, origin, done=row / file.metadata.num_rows)
