"""Tables in memory: a dict of columns, or a pandas, Polars or Arrow frame."""

import math
import numbers
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Vector
from thalweg.tables.cells import Decimals, decimals_of, tidy
from thalweg.tables.table import Batch, Cells, Table, position


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns") or _has_fields(data)


def _has_fields(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None


class Frame(Table):
    def __init__(self, data: Any, decimals: Decimals | None = None) -> None:
        self._decimals = decimals
        if isinstance(data, Mapping) or _has_fields(data):
            self._keys = list(data if isinstance(data, Mapping) else data.dtype.names)
        else:
            import narwhals

            try:
                data = narwhals.from_native(data)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"this {type(data).__name__} is not a usable table: {error}"
                ) from None
            data = data.collect() if isinstance(data, narwhals.LazyFrame) else data
            self._keys = list(data.columns)
        self._data = data
        super().__init__([tidy(str(key)) for key in self._keys])

    def columns(self) -> dict[str, Any]:
        if len(set(self.names)) < len(self.names):
            raise InputError("two columns have the same name; rename one")
        return {name: self._column(name) for name in self.names}

    def _column(self, name: str) -> Any:
        key = self._keys[position(self.names, name)]
        return self._data.get_column(key) if hasattr(self._data, "get_column") else self._data[key]

    def plain_columns(self, names: Sequence[str]) -> list[Vector] | None:
        columns = [self._column(name) for name in names]
        for column in columns:
            plain = (
                type(column) is np.ndarray
                and column.dtype == np.float64
                and column.flags.c_contiguous
            )
            if not (
                plain
                and column.shape == columns[0].shape[:1]
                and column.size
                and np.isfinite(column).all()
            ):
                return None
        return columns

    def batches(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Batch]:
        columns = [cells_of(self._column(n), n, n in as_text) for n in names]
        for name, column in zip(names, columns, strict=True):
            if len(column.numbers) != len(columns[0].numbers):
                lengths = (
                    f"{len(column.numbers):,} rows and {names[0]!r} has {len(columns[0].numbers):,}"
                )
                raise InputError(f"column {name!r} has {lengths}")
        texts = (text for column in columns for text in column.texts[:5000])
        yield Batch(columns, self._decimals or decimals_of(texts))


def cells_of(column: Any, name: str, as_text: bool = False) -> Cells:
    if type(column) is not np.ndarray:
        if np.ma.isMaskedArray(column):
            column = column.tolist()
        elif not isinstance(column, list | tuple | range) and (
            cells := _series(column, name, as_text)
        ):
            return cells
        column = np.asarray(
            column.to_list() if hasattr(column, "to_list") else column,
            dtype=object if _has_text(column) else None,
        )
    if column.ndim != 1:
        raise InputError(
            f"column {name!r} must be one-dimensional, but its shape is {column.shape}"
        )
    if column.dtype.kind in "biuf" and not as_text:
        return Cells(column.astype(np.float64, copy=False))
    if column.dtype.kind in "cmM" and not as_text:
        raise InputError(
            f"column {name!r} holds {column.dtype} values; convert them to real numbers"
        )
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(value, len(seen)) for value in column.tolist()], np.int64)
    return Cells(np.full(len(codes), np.nan), codes, [_text(value) for value in seen])


def _has_text(column: Any) -> bool:
    return (
        hasattr(column, "to_list") or any(isinstance(v, str) for v in column)
        if np.iterable(column)
        else False
    )


def _series(column: Any, name: str, as_text: bool) -> Cells | None:
    """A frame's column of numbers or of text, without a Python loop over its rows."""
    import narwhals

    series = narwhals.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, narwhals.Series):
        return None
    kind = series.dtype
    if (kind.is_numeric() or kind == narwhals.Boolean) and not as_text:
        return Cells(np.asarray(series.cast(narwhals.Float64).to_numpy(), np.float64))
    if kind.is_temporal() and not as_text:
        raise InputError(
            f"column {name!r} holds dates or times; convert them to numbers, such as days"
        )
    declared = kind in (narwhals.Categorical, narwhals.Enum)
    if not (declared or kind == narwhals.String):
        return None
    import pyarrow

    try:
        return from_arrow(series.to_arrow(), categorical=declared)
    except pyarrow.ArrowException:  # pandas calls a column text after a look at its first values
        return None


def from_arrow(texts: Any, values: Any = None, *, categorical: bool = False) -> Cells:
    """An Arrow column of text, beside the numbers already read from the same cells, NaN for none.

    Arrays come by DLPack, since Arrow's `to_numpy` imports pandas.
    """
    numbers: Any = np.full(len(texts), np.nan) if values is None else np.from_dlpack(values)
    if texts.null_count == len(texts):
        return Cells(numbers, categorical=categorical)
    texts = texts.combine_chunks() if hasattr(texts, "chunks") else texts
    coded = (texts.dictionary_decode() if hasattr(texts, "indices") else texts).dictionary_encode(
        "encode"
    )
    codes, words = np.from_dlpack(coded.indices).astype(np.int64), coded.dictionary.to_pylist()
    if None in words:
        codes[codes == words.index(None)] = -1
    return Cells(numbers, codes, [_text(word) for word in words], categorical)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        whole = isinstance(value, numbers.Integral) or float(value).is_integer()
        return str(math.trunc(value)) if whole else str(value)
    text = value.decode() if isinstance(value, bytes) else str(value)
    return "" if value is None or text in ("<NA>", "NaT") else text
