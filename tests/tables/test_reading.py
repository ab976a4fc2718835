"""Tables as people save them give the clean table's result, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import expected, plants

import thalweg as tw
from thalweg.tables import store
from thalweg.tables.text import delimited

FRAME = plants()
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()


def assert_right(data, frame=FRAME, **options):
    fit = tw.regress(data, "height", **options)
    assert fit.params == pytest.approx(expected(frame), rel=1e-6)
    assert (fit.nobs, fit.dropped) == (len(frame) - 2, 2)
    assert "2 left out" in fit.summary()


SAVED = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars and quotes": FRAME.to_csv(index=False, sep="|", quoting=1),
    "spaces": FRAME.to_csv(index=False, sep=" ", na_rep="NA"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=",", na_rep="?"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands": FRAME.to_csv(index=False, float_format="{:,}".format),
    "thousands points": FRAME.to_csv(
        index=False, sep=";", float_format=lambda v: f"{v:_}".translate({95: ".", 46: ","})
    ),
    "byte-order mark and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9).rstrip(),
    "title": f"Plants, second trial\nExported on Monday\n\n{CLEAN}",
    "padded title": f"Plants,,,\nAuthor,Lab,,\n,,,\n{CLEAN},,,\n,,,\n",
    "excel's hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "a closing line": CLEAN + "Source: the greenhouse\n",
    "aligned": FRAME.to_string(),
    "aligned, with empty cells": FRAME.to_string(index=False, na_rep=""),
    "spaces, with empty cells": FRAME.to_csv(index=False, sep=" "),
    "a space before the quotes": FRAME.to_csv(index=False, quoting=1).replace('","', '", "'),
    "empty rows": "\n".join([HEADER, "", *LINES[:9], ",,,", "", *LINES[9:], "", ""]),
    "index": FRAME.to_csv(),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "padded cells": FRAME.to_csv(index=False, sep=";").replace(";", " ; "),
}


@pytest.mark.parametrize("way", SAVED)
def test_csv(way, tmp_path):
    (path := tmp_path / "it's [1]; drop table.CSV").write_bytes(SAVED[way].encode())
    assert_right(path)


def test_other_files(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", startrow=3, startcol=2, index=False)
    FRAME[:15].to_csv(tmp_path / "part1.csv", index=False)
    FRAME[15:].iloc[:, ::-1].to_csv(tmp_path / "part2.csv", index=False, sep=";", decimal=",")
    for name in ("a.parquet", "a.csv.gz", "a.xlsx", "part*.csv"):
        assert_right(tmp_path / name)


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f,
        lambda f: f.convert_dtypes(),
        lambda f: f.astype(object),
        lambda f: f.astype({"soil": "category", "water": str}),
        lambda f: f.to_dict("list"),
        lambda f: f.to_records(index=False),
        pl.from_pandas,
        lambda f: pl.from_pandas(f).lazy(),
        pa.Table.from_pandas,
    ],
)
@pytest.mark.filterwarnings("error")  # Polars warns if a lazy frame is asked for its schema
def test_frames(convert):
    assert_right(convert(FRAME))


def test_a_file_larger_than_memory_allows(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_BYTES", 100_000)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50_000)
    frame = plants(30_000).sort_values("soil")
    frame.to_csv(path := tmp_path / "large.csv", index=False)
    assert_right(path, frame)


def test_no_header(tmp_path):
    (path := tmp_path / "bare.csv").write_text("0,5;2\n1,5;4\n2,5;6\n")
    fit = tw.regress(path, "column1")
    assert (fit.params, fit.nobs) == ({"column0": 2, "intercept": 1}, 3)


def test_names_are_only_names(tmp_path):
    name = "x\"); select error('run'); --"
    pd.DataFrame({name: [0, 1, 2], "y": [1, 3, 5]}).to_csv(path := tmp_path / "a.csv", index=False)
    pd.read_csv(path).to_parquet(tmp_path / "a.parquet")
    assert (
        tw.regress(path, "y").params[name]
        == tw.regress(tmp_path / "a.parquet", "y").params[name]
        == 2
    )


def with_cell(row, column, text):
    frame = FRAME.astype(object)
    frame.loc[row - 1, column] = text
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (with_cell(12, "water", "12 kg"), "line 13 of a.csv holds '12 kg' in column 'water'"),
        (with_cell(1, "height", "tall"), "line 2 .* in column 'height'"),
        (with_cell(3, "water", "inf"), "line 4 .*'water'.*not finite"),
        (
            FRAME.assign(water=FRAME.water.map("{} ml".format)).to_csv(index=False),
            "'water'.* holds numbers with a unit",
        ),
        (
            FRAME.assign(day=pd.date_range("2020-01-01", periods=4).repeat(10)).to_csv(index=False),
            "'day'.* holds dates",
        ),
        (FRAME.assign(tag=[f"p{i}" for i in range(40)]).to_csv(index=False), "'tag'.*id"),
        (FRAME.assign(note=None).to_csv(index=False), "no value in column 'note'"),
        (CLEAN.replace("height", "Height"), "did you mean 'Height'"),
        (CLEAN.replace("water", "soil"), "2 columns are named 'soil'"),
        (CLEAN + "1,clay,2,3,4\n", "line 42 .* more cells"),
        (CLEAN + "200,Total,90000,400\n", "'Total'"),
        ('x,height\n"1,200",1\n"2,400",2\n900,4\n', "decimal"),
        (HEADER, "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8.*encoding="),
        (CLEAN.encode("cp1252"), "UTF-8.*encoding="),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_what_is_ambiguous_is_refused_with_its_cause(text, said, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(tw.InputError, match=said):
        tw.regress(path, "height")


def test_options_settle_what_is_ambiguous(tmp_path):
    (path := tmp_path / "a.csv").write_text('x,k,y\n"1,000",1,1\n"2,000",1,2\n"3,000",02,9\n')
    assert tw.regress(path, "y", decimal=",", categorical=["k"]).params == pytest.approx(
        {"x": 1, "k[1]": -6, "intercept": 6}
    )
    assert tw.regress(path, "y", decimal=".", features=["x"]).coef == pytest.approx(0.004)


def test_only_columns_in_use_drop_rows():
    assert tw.regress(FRAME, "height", features=["sun (h)"]).nobs == 40


def test_many_levels():
    random = np.random.default_rng(0)
    effect, level = random.standard_normal(150), random.integers(150, size=20_000)
    fit = tw.regress({"g": [f"g{v:03}" for v in level], "y": effect[level]}, "y")
    np.testing.assert_allclose(fit.coef, effect[1:] - effect[0], atol=1e-8)
    np.testing.assert_allclose(
        fit.predict({"g": ["g007", "NA", "g000"]}), [effect[7], np.nan, effect[0]]
    )


def test_predict():
    fit, β = tw.regress(FRAME, "height"), expected(FRAME)
    new = {"water": [0, 0, None], "soil": ["lœss", "?", "clay"], "sun (h)": [1, 1, 1]}
    np.testing.assert_allclose(
        fit.predict(new), [β["intercept"] + β["sun (h)"] + β["soil[lœss]"], np.nan, np.nan]
    )
    with pytest.raises(tw.InputError, match="'peat'"):
        fit.predict(new | {"soil": ["peat"] * 3})
