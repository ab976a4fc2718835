"""A model and a feature take all the notation that a formula does."""

import numpy as np
import pytest

import thalweg as tw

T = np.linspace(0.05, 6, 120)
MODELS = {
    "y ~ where(t >= 2.02, a + b*t, a)": (np.where(T >= 2.02, 1 + 3 * T, 1), {"a": 1, "b": 3}),
    "y = where(t != 0, a*exp(-k*t), 0)": (2 * np.exp(-T), {"a": 2, "k": 1}),
    "y ~ sum(a_i t^i, i=0..2)": (1 + 2 * T + 3 * T**2, {"a_0": 1, "a_1": 2, "a_2": 3}),
    r"$y = \sum_{i=1}^{2} c_i \sin it$": (np.sin(T) - np.sin(2 * T), {"c_1": 1, "c_2": -1}),
    r"y = \frac{V_{\max} t}{K_m + t}": (3 * T / (2 + T), {"V_max": 3, "K_m": 2}),
    r"\ln y \sim \alpha - kt": (np.exp(1 - 2 * T), {"alpha": 1, "k": 2}),
    "y ~ b[0] + b[1]*np.exp(-t)": (1 + 2 * np.exp(-T), {"b[0]": 1, "b[1]": 2}),
    "y ~ a*floor(t) + b ln t": (2 * np.floor(T) + np.log(T), {"a": 2, "b": 1}),
}


@pytest.mark.parametrize("model", MODELS)
def test_models(model, tmp_path):
    y, expected = MODELS[model]
    np.savetxt(path := tmp_path / "d.csv", np.c_[T, y], delimiter=",", header="t,y", comments="")
    for table in ({"t": T, "y": y}, path):
        assert tw.fit(model, table).params == pytest.approx(expected)


def test_a_step_is_placed():
    found = tw.fit("y ~ a*floor(t/w) + c", {"t": T, "y": 2 * np.floor(T / 2.51) + 1})
    assert (found.params["a"], found.params["w"]) == pytest.approx((2, 2.51), abs=0.02)


FEATURES = {
    "ln x_1": np.log(T),
    r"\sqrt{x_{1}}": np.sqrt(T),
    "where(x_1 >= 2, x_2, 0)": np.where(T >= 2, np.cos(T), 0),
    "sum(x_i^2, i=1..2)": T**2 + np.cos(T) ** 2,
    "log(x_1, 2):np.exp(x_2)": np.log2(T) * np.exp(np.cos(T)),
    "⌊x_1⌋": np.floor(T),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_features(feature, tmp_path):
    columns = np.c_[T, np.cos(T), 1 + 2 * FEATURES[feature]]
    np.savetxt(path := tmp_path / "d.csv", columns, delimiter=",", header="x_1,x_2,y", comments="")
    assert tw.regress(path, target="y", features=[feature]).params[feature] == pytest.approx(2)


@pytest.mark.parametrize("name", ["t (s)", "t [s]", "Time (s)"])
def test_a_unit_in_a_header_gets_advice_that_works(name):
    table = {name: np.arange(9.0), "y": 2 * np.exp(-0.3 * np.arange(9))}
    for written in (name, name.split()[0]):
        with pytest.raises(tw.InputError, match="in backticks"):
            tw.fit(f"y ~ a*exp(-k*{written})", table)
    assert tw.fit(f"y ~ a*exp(-k*`{name}`)", table).params == pytest.approx({"a": 2, "k": 0.3})
