"""Names with a module before them: `np.sin`, `math.pi`, `scipy.special.erfcx`. None is imported."""

import re

from thalweg.formula import names
from thalweg.formula.slips import unsupported
from thalweg.formula.tokens import Token, refuse

_MODULE = re.compile(
    r"(?:np|numpy|jnp|jax\.numpy|[mM]ath|tf|sympy|sym|mp|mpmath|special)"
    r"|(?:sp|scipy|torch)(?:\.special|\.constants)?"
)
_OTHER_NAMES = {"power": "pow", "absolute": "abs", "expit": "sigmoid"}
_OTHER_NAMES |= {"maximum": "max", "minimum": "min", "psi": "digamma"}
_OF_ARRAYS = ("np", "numpy", "jnp", "jax.numpy", "torch")
_PLAIN_SINC = ("sympy", "sym", "mp", "mpmath")


def resolved(text: str, tokens: list[Token]) -> list[Token]:
    """Without a dot that is no decimal point."""
    result: list[Token] = []
    at = 0
    while at < len(tokens):
        token, stop = tokens[at], at + 1
        while token.kind == "name" and _is_attribute(tokens, stop):
            stop += 2
        if token.kind == ".":
            raise refuse(text, token.start, f"'.' has no meaning here; {_mend(text, token)}")
        if stop > at + 1:
            dotted = "".join(part.text for part in tokens[at:stop])
            token = _member(text, Token("name", dotted, token.start, tokens[stop - 1].stop))
        result.append(token)
        at = stop
    return result


def _is_attribute(tokens: list[Token], dot: int) -> bool:
    if tokens[dot].kind != "." or tokens[dot + 1].kind != "name":
        return False
    return tokens[dot - 1].stop + 1 == tokens[dot + 1].start


def _mend(text: str, dot: Token) -> str:
    if text.startswith(("*", "/", "^"), dot.stop):
        return f"write {text[dot.stop]} without the dot"
    return "write * for a product, and a decimal point between digits"


def _member(text: str, token: Token) -> Token:
    module, _, word = token.text.rpartition(".")
    if word in ("max", "min") and module in _OF_ARRAYS:
        mend = f"write {word}(a, b) or np.{word}imum(a, b) to compare two numbers"
        raise refuse(text, token.start, f"{token.text} takes an array and an axis: {mend}")
    shown, word = token.text[:60], _OTHER_NAMES.get(word, word)
    if not _MODULE.fullmatch(module):
        mend = f"write `{shown}` in backticks for one name, or * for a product"
        raise refuse(text, token.start, f"'.' has no meaning here; {mend}")
    if word in ("e", "E") and not module.endswith("constants"):  # there it is a charge
        return token.as_a("e")
    if word in names.PI:
        return token.as_a("name", "pi")
    if word in ("sum", "prod", "Sum", "Product"):
        return token.as_a("name", word)
    if word == "sinc" and module == "sp":
        mend = "write sinc(x) for SymPy's, or sinc(pi*x) for SciPy's"
        raise refuse(text, token.start, f"{shown} is ambiguous: {mend}")
    if word == "sinc" and module not in _PLAIN_SINC:
        return token.as_a("function", "sinc_pi")
    if word == "square" or names.function(word):
        return token.as_a("function", word)
    mend = unsupported.lacking(word) or "write it out, or pass a Python function"
    raise refuse(text, token.start, f"formulas have no {shown}; {mend}")
