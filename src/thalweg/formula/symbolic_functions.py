"""The functions of formulas that SymPy lacks. Where SciPy has one it has the same name, so that
`lambdify` finds it; and `rewrite(erfc)`, or for `cbrt` `rewrite(Pow)`, spells each with SymPy's
own.
"""

from typing import Any

import sympy


class cbrt(sympy.Function):  # type: ignore[misc]
    """The real root. SymPy's `cbrt` is complex below 0."""

    @classmethod
    def eval(cls, x: Any) -> Any:
        return sympy.real_root(x, 3) if x.is_number else None

    def fdiff(self, argindex: int = 1) -> Any:
        return 1 / (3 * self**2)

    def _eval_rewrite_as_Pow(self, x: Any, **_: Any) -> Any:
        return sympy.sign(x) * sympy.cbrt(abs(x))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        root = rf"\sqrt[3]{{{printer._print(self.args[0])}}}"
        return rf"\left({root}\right)^{{{exp}}}" if exp else root


class _ByErfc(sympy.Function):  # type: ignore[misc]
    def fdiff(self, argindex: int = 1) -> Any:
        from thalweg.formula.symbolic import from_sympy, to_sympy
        from thalweg.graph.derivatives import gradient

        plain = sympy.symbols(f"a:{len(self.args)}")
        root = from_sympy(self.func(*plain))[0]
        (slope,) = gradient(root, [root.args[argindex - 1]])
        return to_sympy(slope, {}).xreplace(dict(zip(plain, self.args, strict=True)))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        name = type(self).__name__.removesuffix("_profile").replace("_", r"\_")
        call = rf"\operatorname{{{name}}}\left({', '.join(map(printer._print, self.args))}\right)"
        return f"{call}^{{{exp}}}" if exp else call

    def _eval_evalf(self, precision: int) -> Any:
        if all(arg.is_number for arg in self.args):
            exact = [sympy.Rational(arg) if arg.is_Float else arg for arg in self.args]
            return self._eval_rewrite_as_erfc(*exact)._eval_evalf(2 * precision)
        return None


class erfcx(_ByErfc):
    def _eval_rewrite_as_erfc(self, x: Any, **_: Any) -> Any:
        return sympy.exp(x**2) * sympy.erfc(x)


def _faddeeva(x: Any, σ: Any, γ: Any) -> Any:
    if σ.is_zero:
        return 1 / (sympy.pi * (γ - sympy.I * x))
    z = (γ - sympy.I * x) / (σ * sympy.sqrt(2))
    return sympy.exp(z**2) * sympy.erfc(z) / (σ * sympy.sqrt(2 * sympy.pi))


class voigt_profile(_ByErfc):
    def _eval_rewrite_as_erfc(self, x: Any, σ: Any, γ: Any, **_: Any) -> Any:
        return sympy.re(_faddeeva(x, σ, γ), evaluate=False)


class voigt_dispersion(_ByErfc):
    def _eval_rewrite_as_erfc(self, x: Any, σ: Any, γ: Any, **_: Any) -> Any:
        return sympy.im(_faddeeva(x, σ, γ), evaluate=False)
