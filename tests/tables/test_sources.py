"""A value means the same from every source."""

import csv

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import thalweg as tw

Y = [3.0, 5.5, 9.0, 1.0, 7.5, 2.0, 4.0, 8.0]


def sources(frame, folder):
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_excel(folder / "a.xlsx", index=False)
    frame.to_parquet(folder / "a.parquet")
    in_memory = [frame, frame.astype(object), frame.to_dict("list"), pl.from_pandas(frame)]
    in_memory += [pa.Table.from_pandas(frame), dd.from_pandas(frame, 3)]
    return in_memory + [folder / f"a.{kind}" for kind in ("csv", "xlsx", "parquet")]


@pytest.mark.parametrize(
    ("column", "options", "names", "dropped"),
    [
        (["1_1", "1_2", "2_1", "1_1"] * 2, {}, ["g[1_2]", "g[2_1]"], 0),
        (["2020_01", "2020_02"] * 4, {}, ["g[2020_02]"], 0),
        (["Nan", "Ann", "NA", "Inf"] * 2, {}, ["g[Inf]", "g[Nan]"], 2),
        (["a", "b", "a", "b", "a", "b", "a", "7"], {}, ["g[a]", "g[b]"], 0),
        ([True, False] * 4, {}, ["g"], 0),
        ([True, False] * 4, {"categorical": "g"}, ["g[True]"], 0),
        (["TRUE", "false", "maybe", "False"] * 2, {}, ["g[True]", "g[maybe]"], 0),
        ([1.0, 2.0, None, 2.5] * 2, {"categorical": "g"}, ["g[2]", "g[2.5]"], 2),
        (["007", "7", "1.10", "1.1"] * 2, {"categorical": "g"}, ["g[1.1]", "g[1.10]", "g[7]"], 0),
        (["1", "2", "#DIV/0!", "4"] * 2, {}, ["g"], 2),
    ],
)
def test_types_levels_and_missing_values(column, options, names, dropped, tmp_path):
    frame = pd.DataFrame({"g": column, "y": Y})
    fits = [tw.regress(source, "y", **options) for source in sources(frame, tmp_path)]
    for fit in fits:
        assert (list(fit.params), fit.dropped) == ([*names, "intercept"], dropped)
        np.testing.assert_allclose(fit.predict(frame), fits[0].predict(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("column", "decimal", "values"),
    [
        ([1.4e-10, 2.6e-10, 1.234, 1e-300] * 2, None, None),
        ([1.234, 2.125, 3.001, 4.875] * 2, None, None),
        (["1.500"] * 6 + ["1.234,5", "2"], None, [1500] * 6 + [1234.5, 2]),
        (["1,500", "2,250"] * 4, ",", [1.5, 2.25] * 4),
        (["1.500", "2.125"] * 4, ",", [1500, 2125] * 4),
    ],
)
def test_numbers(column, decimal, values, tmp_path):
    frame = pd.DataFrame({"x": column, "y": range(8), "note": "1,5"})
    slope = np.polyfit(values or column, range(8), 1)[0]
    for source in sources(frame.assign(z=frame.y + 0.5), tmp_path):
        if getattr(source, "suffix", "") == ".csv" and column[0] == 1.234:
            with pytest.raises(tw.InputError, match="decimal="):  # text, beside both marks
                tw.regress(source, "y", features="x")
            continue
        fit = tw.regress(source, "y", features="x", decimal=decimal)
        assert fit.coef[0] == pytest.approx(slope)
        assert np.asarray(fit.predict(source)).sum() == pytest.approx(28)
        assert tw.fit("y ~ a*x + b", source, decimal=decimal).params["a"] == pytest.approx(slope)


def test_numbers_among_text_stay_numbers(tmp_path):
    frame = pd.DataFrame({"x": [1.234, "2,5", 1.4e-10, "4"], "y": [1.234, 2.5, 1.4e-10, 4]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (frame, frame.to_dict("list"), tmp_path / "a.xlsx"):
        assert tw.regress(source, "y").predict(source) == pytest.approx(list(frame.y), abs=1e-13)


def test_predictions_line_up_with_the_rows(tmp_path):
    frame = pd.DataFrame({"x": [None, 1, None, 3], "y": [None, 3, None, 7]})
    for source in sources(frame, tmp_path):
        np.testing.assert_allclose(tw.regress(frame, "y").predict(source), frame.y)
        np.testing.assert_allclose(tw.fit("y ~ a*x + b", frame).predict(source), frame.y)


def test_categories(tmp_path):
    dose = pd.Categorical(["low", "high"] * 4, ["none", "low", "high"], ordered=True)
    frame = pd.DataFrame({"dose": dose, "k": pd.Categorical([1, 2, 2, 3] * 2), "y": Y})
    frame.to_parquet(tmp_path / "a.parquet")
    enum = pl.from_pandas(frame.astype({"k": str})).cast(
        {"dose": pl.Enum(["low", "high"]), "k": pl.Categorical}
    )
    for source in (frame, dict(frame), enum, dd.from_pandas(frame, 3), tmp_path / "a.parquet"):
        assert list(tw.regress(source, "y").params) == ["dose[high]", "k[2]", "k[3]", "intercept"]


@pytest.mark.parametrize("index", [[1, 2, 4, 7, 8, 9, 11, 20], range(1, 9)])
def test_an_index_is_no_feature_unless_it_is_asked_for(index, tmp_path):
    frame = pd.DataFrame({"T": Y[::-1], "y": Y}, pd.Index(index, name="t"))
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, pa.Table.from_pandas(frame), tmp_path / "a.parquet"):
        assert list(tw.regress(source, "y").params) == ["T", "intercept"]
        fit = tw.fit("y ~ a*t + b*T", source)
        assert list(fit.params) == ["a", "b"]
        assert "Read from the table: T, t, y." in fit.summary()


def test_lookalikes(tmp_path):
    frame = pd.DataFrame({"g": ["clay", "Clay.", "sand", "sand"] * 2, "µ": Y[::-1], "y": Y})
    for source in sources(frame, tmp_path):
        assert "'Clay.' and 'clay'" in " ".join(tw.regress(source, "y").summary().split())
        assert list(tw.regress(source, "μ", features=["y"]).params) == ["y", "intercept"]
        assert list(tw.fit("y ~ a*μ + b*`µ`^2", source).params) == ["a", "b"]


def test_groups(tmp_path):
    frame = pd.DataFrame({"g": ["007", "7", "a;=4+4", "7"] * 2, "x": range(1, 9), "y": Y})
    for source in sources(frame, tmp_path):
        fits = tw.fit("y ~ a*x", source, by="g")
        assert list(fits) == ["007", "7", "a;=4+4"]
    fits.to_csv(tmp_path / "fits.csv")
    with (tmp_path / "fits.csv").open(newline="") as stream:
        assert not any(c[0] == "=" for row in csv.reader(stream, delimiter=";") for c in row)


def test_groups_that_are_numbers(tmp_path):
    frame = pd.DataFrame({"g": [10.5, 2.5] * 4, "id": [2**60, 2**60 + 1] * 4, "x": Y, "y": Y})
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    for source in (frame, pa.table(frame), tmp_path / "a.csv"):
        assert list(tw.fit("y ~ a*x", source, by="g")) == [2.5, 10.5]
        assert list(tw.fit("y ~ a*x", source, by="id")) == [2**60, 2**60 + 1]


def test_dask_beside_arrays():
    frame, y = pd.DataFrame({"x": np.arange(8.0)}, index=[0] * 8), np.array(Y)
    right, spread = tw.regress(frame, y), dd.from_pandas(frame, 3, sort=False)
    lazy_y = dd.from_pandas(pd.Series(y), 2)
    for x, target in [(spread, y), (spread.x, y), (spread, lazy_y), (frame, lazy_y)]:
        fit = tw.regress(x, target, weights=np.ones(8))
        assert fit.coef == pytest.approx(right.coef)
        assert np.asarray(fit.predict(x)) == pytest.approx(right.predict(frame))


def test_sheets(tmp_path, thalweg_command):
    book = openpyxl.Workbook()
    for slope, title in enumerate(["Old", "First", "Second"], 1):
        sheet = book.create_sheet(title, slope - 1)
        for row in [["Run"], ["x", "y"], ["mm", "V"], [1, slope], ["# off"], [], [2, 2 * slope]]:
            sheet.append([None, *row])
    book["Old"].sheet_state, book.active = "hidden", 1
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(tw.InputError, match=r"sheets 'First', 'Second'; choose with sheet="):
        tw.regress(path, "y")
    with pytest.raises(tw.InputError, match="no sheet 'Third'"):
        tw.regress(path, "y", sheet="Third")
    for sheet, slope in [("Old", 1), (1, 2), ("Second", 3)]:
        fit = tw.fit("y ~ a*x", path, sheet=sheet)
        np.testing.assert_allclose(fit.predict(path), [slope, np.nan, 2 * slope])
        assert fit.left_out == {"title": 1, "comment": 1, "units": 1, "blank": 1, "missing": 0}
    assert "sheet 'Second'" in thalweg_command("regress", path, "--target", "y", "--sheet", "2")[1]
    del book["Second"]
    book.save(path)
    assert tw.regress(path, "y").coef == pytest.approx([2])
    for row in ([3, 6], [None, 12, "Total"]):
        book["First"].append([None, *row])
    book["First"]["D2"] = "note"
    book.save(path)
    with pytest.raises(tw.InputError, match=r"row 9 .*'Total'"):
        tw.regress(path, "y", features="x")


def test_words_that_are_nearly_something_else(tmp_path):
    """Most words skip the tests for numbers, truths and missing cells. These must not mislead."""
    words = ["Null", "na", "tRue", "infra", "é", "e5", "NA", "TRUE"]
    frame = pd.DataFrame({"g": words * 2, "y": Y + Y[::-1]})
    means = frame[frame.g != "NA"].replace("TRUE", "True").groupby("g").y.mean()
    for source in sources(frame, tmp_path):
        fit = tw.regress(source, "y", intercept=False)
        assert fit.params == pytest.approx({f"g[{word}]": mean for word, mean in means.items()})
