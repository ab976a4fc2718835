import json

import pytest
from PIL import Image
from samples import expected, plants


@pytest.fixture
def file(tmp_path):
    frame = plants()
    frame.assign(tall=(frame.water % 3 > 1).map({True: "yes", False: "no"})).to_csv(
        path := tmp_path / "plants.csv", index=False
    )
    return path


def test_regress(thalweg_command, file):
    command = ["regress", file, "--target", "height", "--features", "sun (h),soil,water"]
    status, out, _ = thalweg_command(*command, "--json")
    result = json.loads(out)
    assert (status, result["nobs"], result["dropped"]) == (0, 38, 2)
    assert result["params"] == pytest.approx(expected(plants()))
    assert "2 left out" in thalweg_command(*command)[1]


def test_fit_by_group(thalweg_command, file, tmp_path):
    status, out, _ = thalweg_command(
        "fit",
        file,
        "height ~ a*`sun (h)` + c",
        "--by",
        "soil",
        "--json",
        "--out",
        tmp_path / "fits.csv",
    )
    assert status == 0
    assert json.loads(out)["params"]["a"] == pytest.approx([2] * 3, abs=0.4)
    assert len((tmp_path / "fits.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    "arguments",
    [
        ["regress", "--target", "height"],
        [
            "regress",
            "--target",
            "height",
            "--features",
            "water",
            "--method",
            "adam",
            "--batch-size",
            "8",
        ],
        ["regress", "--target", "tall", "--features", "height,soil", "--family", "logistic"],
        ["fit", "height ~ a*`sun (h)`^b", "--start", "b=1", "--sigma", "water"],
        ["fit", "height ~ a*`sun (h)` + b*water", "--by", "soil"],
    ],
)
def test_pictures(thalweg_command, file, tmp_path, arguments):
    assert (
        thalweg_command(arguments[0], file, *arguments[1:], "--plot", tmp_path / "fit.png")[0] == 0
    )
    with Image.open(tmp_path / "fit.png") as image:
        assert image.width >= 800


def test_exit_statuses(thalweg_command, file):
    status, out, _ = thalweg_command("fit", file, "height ~ a*b*water", "--json")
    assert (status, json.loads(out)["stderr"]) == (1, {"a": None, "b": None})
    assert thalweg_command("regress", file, "--target", "hieght")[::2] == (
        2,
        "thalweg: there is no column 'hieght'; did you mean 'height'?\n",
    )
    assert thalweg_command("regress", "absent.csv", "--target", "y")[0] == 2
    assert thalweg_command("fit", file, "height ~ a*water", "--by", "soil", "--out", file)[0] == 2


def test_lists_of_names_add_up(thalweg_command, file):
    features = ["--features", "sun (h),soil", "--features", "water"]
    out = thalweg_command("regress", file, "--target", "height", *features, "--json")[1]
    assert json.loads(out)["params"] == pytest.approx(expected(plants()))


def test_a_model_before_its_file(thalweg_command, file):
    assert "file comes first" in thalweg_command("fit", "height ~ a*water", file)[2]
