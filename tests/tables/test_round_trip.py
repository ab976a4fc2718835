"""Random tables, saved by real writers with random options, come back cell for cell."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

from thalweg.tables.columns import open_table, read_columns
from thalweg.tables.table import Options, Selection, Sought
from thalweg.tables.text import delimited

NAMES = ["x", "t", "T", "body mass", "time (s)", "größe", "a,b", "V", "n_2", "% fat"]
LABELS = ["clay", "New York", "a, b", '6" pipe', "1_1", "Nan", "lœss", "a;b", "it's", "two\nlines"]


def random_frame(random, *, simple):
    """`simple` names and labels are single words, as writers that do not quote need."""

    def drawn(words, count):
        usable = [word for word in words if not simple or word.replace("_", "").isalnum()]
        return random.permutation(usable)[:count].tolist()

    rows = int(random.choice([3, 12, 150, 1500]))
    makers = [
        lambda: random.normal(0, 10.0 ** random.integers(-12, 9), rows),
        lambda: random.normal(0, 300, rows).round(2),
        lambda: random.integers(-5, 5000, rows),
        lambda: np.where(np.arange(rows) % 7 == 2, np.nan, random.random(rows).round(4)),
        lambda: random.choice(drawn(LABELS, 3), rows),
    ]
    columns = {name: makers[random.integers(5)]() for name in drawn(NAMES, random.integers(1, 5))}
    return pd.DataFrame(columns | {"y": random.normal(size=rows).round(5)})


def pandas_csv(frame, path, random):
    sep = str(random.choice(list(",;\t| ")))
    frame.to_csv(
        path,
        sep=sep,
        decimal=str(random.choice([".", ","])) if sep in ";\t" else ".",
        na_rep=str(random.choice(["", "NA", "nan"])),
        lineterminator=str(random.choice(["\n", "\r\n"])),
        encoding=str(random.choice(["utf-8", "utf-8-sig"])),
        quoting=int(random.integers(3)),
        index=bool(random.integers(2)),
    )


def r_table(frame, path, random):
    sep, named = str(random.choice(list(", \t"))), frame.rename(index=lambda i: str(i + 1))
    named.to_csv(path, sep=sep, index_label=False, quoting=2, na_rep="NA")


def printed(frame, path, random):
    justify = str(random.choice(["left", "right"]))
    path.write_text(
        frame.to_string(index=bool(random.integers(2)), float_format=str, justify=justify), "utf-8"
    )


def savetxt(frame, path, random):
    gap, form = str(random.choice([" ", ",", "\t", ", "])), str(random.choice(["%s", "%25s"]))
    title = str(random.choice(["", "run 7, 21 C\n", "y by x\n\n"]))
    header, footer = title + gap.join(frame), str(random.choice(["", "end"]))
    np.savetxt(
        path, frame.astype(object), form, gap, header=header, footer=footer, encoding="utf-8"
    )


WRITERS = {
    "pandas.csv": pandas_csv,
    "pandas.csv.gz": pandas_csv,
    "r.txt": r_table,
    "printed.txt": printed,
    "savetxt.txt": savetxt,
    "polars.csv": lambda frame, path, _: pl.from_pandas(frame).write_csv(path),
    "arrow.csv": lambda frame, path, _: pyarrow.csv.write_csv(pa.table(frame), path),
    "pandas.xlsx": lambda frame, path, random: frame.to_excel(
        path, startrow=random.integers(3), startcol=random.integers(3), index=random.random() < 0.5
    ),
    "pandas.parquet": lambda frame, path, _: frame.to_parquet(path, row_group_size=100),
    "polars.parquet": lambda frame, path, _: pl.from_pandas(frame).write_parquet(path),
}


def assert_same(source, frame):
    table = open_table(source, Sought(["y"]), Options())
    assert [name for name in table.names if name] == list(frame)
    selection = Selection(list(frame), keep_missing=True)
    read = read_columns(table, selection)
    for name, tally, values in zip(frame, read.account.tallies, read.whole(), strict=True):
        if tally.texts:
            assert np.array(list(tally.words))[values.astype(int)].tolist() == frame[name].tolist()
        else:
            np.testing.assert_allclose(values, frame[name], rtol=1e-15)  # Excel keeps 16 digits


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", WRITERS)
def test_files(name, seed, tmp_path, monkeypatch):
    random = np.random.default_rng([seed, list(WRITERS).index(name)])
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1 << 13)
    frame = random_frame(random, simple=name in ("savetxt.txt", "printed.txt"))
    WRITERS[name](frame, tmp_path / name, random)
    assert_same(tmp_path / name, frame)


@pytest.mark.parametrize("seed", range(12))
def test_frames(seed):
    frame = random_frame(np.random.default_rng(seed), simple=False)
    for convert in (pl.from_pandas, pa.table, pd.DataFrame.convert_dtypes, dict):
        assert_same(convert(frame), frame)
