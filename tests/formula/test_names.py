"""Names that are products or functions run together are refused, and plain names are not."""

import re
import unicodedata

import numpy as np
import pytest

import thalweg as tw

JOINED = {
    "xe^x": "x*e^(...)",
    "xe^(-x^2-y^2)": "x*e^(...)",
    "ye^(-x)": "y*e^(...)",
    "2te**-t": "t*e^(...)",
    "xye^(-x)": "x*y*e^(...)",
    "Ae^(-k*t)": "A*e^(...)",
    "Ce^x": "C*e^(...)",
    "N0e^(r*t)": "N0*e^(...)",
    "axe^(-b*x)": "a*x*e^(...)",
    "λe^(-λ*x)": "λ*e^(...)",
    "ratee^(-rate*x)": "rate*e^(...)",
    "x^2+2xy": "x*y",
    "2xy+y^2": "x*y",
    "sin(xy)": "x*y",
    "3*xyz": "x*y*z",
    "x1^2 + x1x2": "x1*x2",
    "x_1x_2": "x_1*x_2",
    "G*m1m2/r": "m1*m2",
    "u^2 + 2uv": "u*v",
    "b^2 - 4ac": "a*c",
    "r^2 + h + rh": "r*h",
    "x^2+sin2x": "sin(2*x)",
    "Sinx": "sin(x)",
    "cosxy": "cos(x*y)",
    "lnx": "ln(x)",
    "expx": "exp(x)",
    "tanhx": "tanh(x)",
    "absx1": "abs(x1)",
    "log10x": "log10(x)",
    "sint": "sin(t)",
    "cos2θ": "cos(2*θ)",
    "rsintheta": "r*sin(theta)",
    "A*coswt": "cos(w*t)",
    "sinpix": "sin(pi*x)",
    "xlnx": "x*ln(x)",
    "plogp": "p*log(p)",
    "2sinxcosx": "sin(x)*cos(x)",
    "u + sqrtu": "sqrt(u)",
    "exp(-ln2*t/T)": "ln(2)",
    "xsin(x)": "x*sin(...)",
    "xsin^2(x)": "x*sin(x)^2",
    "Acos(t) + c": "A*cos(...)",
    "Asin(w*t)": "A*sin(...)",
    "ATanh(x)": "A*tanh(...)",
    "aSin(x)": "a*sin(...)",
    "cosH(1 + x)": "cos(H)*(...)",
    "Acosx": "A*cos(x) or acos(x)",
    "acosθ": "a*cos(θ)",
    "Bsin^(2)(x)": "B*sin(x)^(2)",
    "Bsin^-1(x)": "B*asin(x)",
    "Asinωt": "A*sin(ω*t)",
    "Asin^2(x)": "A*sin(x)^2",
    "sin(2πft)": "f*t",
    "sin(2pi ft)": "f*t",
    "cos(nπf0t)": "f0*t",
    "2πrh": "r*h",
    "1/(2πR1C1)": "R1*C1",
    "xln x": "x*ln(...)",
    "xln|x|": "x*ln(...)",
    "pix": "pi*x",
    "sin(2pix)": "pi*x",
    "sin(2pift)": "pi*f*t",
    "2pir": "pi*r",
    "pir^2": "pi*r",
    "ax^2+bx+c": "a*x",
    "a*x^2 + bx + c": "b*x",
    "Ax²+Bx+C": "A*x",
    "at^2+bt+c": "a*t",
    "x^2 + px + q": "p*x",
    "x^2 + 2xt": "x*t",
    "lnt": "ln(t)",
    "mx + b": "m*x",
    "ax + by": "a*x",
    "a0 + a1x": "a1*x",
    "a*exp(-kt)": "k*t",
    "A*sin(ωt + p)": "ω*t",
    "e^(-rt)": "r*t",
}
PLAIN = """xc x0 mu tau Km Vmax Ea kT cost cost1 rate time dose age size since dx dt sigma a1 vx px
    xmax maxx logK lnA logEC50 log_x signal sink tank second logit expo exp1 tax idx pitch pin pi0
    npix Re ke xe wt qty Sxy H2O CO2 Δx stand using yexp price theta lambda Πίεση Σ Γ Σ_a sum"""


@pytest.mark.parametrize(("text", "mend"), JOINED.items())
def test_joined_names_are_refused_with_the_mend(text, mend):
    with pytest.raises(tw.InputError, match=re.escape(f"write {mend}")):
        tw.Formula(text)


@pytest.mark.parametrize("name", PLAIN.split())
def test_plain_names_stay(name):
    for text in ("{}", "({} - 1)^2 + x^2", "{}^2 + x*t", "a*exp(-{}*t) + y", "x/{}"):
        assert name in tw.Formula(text.format(name)).variables


@pytest.mark.parametrize(
    "text",
    [
        "a*exp(-(x-xc)^2/w) + y0",
        "Vmax*S/(Km+S)",
        "A*exp(-Ea/(R*T)) + exp(-E/kT)",
        "ka*D/(ka-ke)*(exp(-ke*t)-exp(-ka*t))",
        "k + kd*x",
        "time^n + dose^h + size^b + age^b + rate^t + base^x",
        "C*Re^m*Pr^n",
        "exp(-(x-mx)^2/(2sx^2))",
        "(x-cx)^2 + (y-cy)^2",
        "ax^2 + ay^2 + dx^2 + dy^2",
        "kx*x^2 + kt*t",
        "Γ^2/((x-m)^2+Γ^2)",
        "x*y + λ(x + y - 1) + g(1 - x)",
        "|Σ| + 2Γ x + Σ^(1/2)",
    ],
)
def test_ordinary_models_stay(text):
    typed = set(re.findall(r"[^\W\d]\w*", text)) - {"exp"}
    assert set(tw.Formula(text).variables) == typed


@pytest.mark.parametrize("name", ["xy", "xe", "sin2x", "ax", "pix", "Σx"])
def test_a_declared_name_is_taken_as_it_is(name):
    assert tw.Formula(f"{name}^x", [name, "x"])(2, 3) == 8
    quoted = tw.Formula(f"`{name}`^x")
    assert quoted({name: 2, "x": 3}) == 8
    assert tw.minimize(f"({name} - 2)^2", {name: 0}).x[name] == pytest.approx(2)
    column = np.arange(5.0)
    fit = tw.fit(f"y ~ h*{name}", {name: column, "y": 3 * column})
    assert fit.params["h"] == pytest.approx(3)


@pytest.mark.parametrize("name", ["xy", "sin2x", "Σx", "π", "pi", "sin", "m²"])
def test_a_printed_derivative_reads_back(name):
    assert tw.Formula(str(tw.Formula(f"`{name}`^2").diff()))({name: 3}) == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *[(text, "function") for text in ("Γ²(x)", "ζ(s)", "Φ(x/2)", "Β(a, b)")],
        *[(text, "function") for text in ("f(x) + 1", "θ(x)", "sgn x", "x mod y", "sum x_i^2")],
        *[(text, "a sum") for text in ("Σ x_i^2", "Σx_i^2", "Σ(x-1)", "Σ_i^n x_i", "∑ x", "Σ|x|")],
        *[(text, "a product") for text in ("Π x_i", "Πx_i", "∏(1-x)")],
        ("Σ_{i=1} x_i", "a sum"),
        ("∫ x dx", "integral"),
        ("∂f/∂x", "derivative"),
        ("log_ab x", "base"),
        ("x MOD y", "function"),
        ("2ˣ", "superscript"),
        ("xⁿ", "superscript"),
        ("1_000x", "digits"),
    ],
)
def test_notation_that_formulas_lack_is_no_factor(text, cause):
    with pytest.raises(tw.InputError, match=cause):
        tw.Formula(text)


def test_declared_letters_are_factors():
    assert tw.Formula("Γ(x) + Σ x + π", ["Γ", "Σ", "π", "x"])(1, 2, 3, 4) == 15
    assert tw.Formula("(`e`)^x")(e=2, x=3) == 8
    assert tw.Formula("2𝜋𝑥")(x=1) == 2 * np.pi


@pytest.mark.parametrize(
    ("one", "other"),
    [("\u00b5", "\u03bc"), ("\u2126", "\u03a9"), ("é", unicodedata.normalize("NFD", "é"))],
)
def test_names_that_look_alike_are_one(one, other):
    f = tw.Formula(f"{one} + {other} + `{one}` + `{other}`")
    assert f({one: 1}) == f({other: 1}) == 4
    g = tw.Formula(f"`dose ({one})` + `dose ({other})`", [f"dose ({one})"])
    assert g({f"dose ({other})": 1}) == 2
    with pytest.raises(tw.InputError, match="twice"):
        f({one: 1, other: 2})


def test_a_superscript_in_backticks_is_kept():
    assert tw.Formula("`m²` + m2").variables == ("m2", "m²")


ACKLEY = "-20exp(-0.2sqrt(0.5(x^2+y^2))) - exp(0.5(cos(2pi x)+cos(2pi y))) + e + 20"


def test_the_command_line_says_when_e_became_a_variable(thalweg_command):
    status, out, error = thalweg_command("minimize", f"({ACKLEY})")
    assert (status, out) == (2, "")
    assert "exp(1)" in error
    status, out, _ = thalweg_command("minimize", "(x - e)^2")
    assert status == 0
    assert "exp(1)" in out
    for meant in (["(`e` - 1)^2"], ["(e - 1)^2", "--start", "e=0"], ["e", "--bounds", "e=0:1"]):
        status, out, _ = thalweg_command("minimize", *meant)
        assert status == 0
        assert "exp(1)" not in out
