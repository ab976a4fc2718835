"""What a cell of text means: nothing, a number, or a word."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum, auto

MISSING = frozenset(["", "NA", "?", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"])

_WITH = r"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)?(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
_POINT, _COMMA = (re.compile(_WITH.format(mark=m, group=g)) for m, g in (".,", ",."))
_DIGIT = re.compile(r"[-+]?[.,]?\d")
_DECORATED = re.compile(r"([$€£¥<>~(-]* ?)\d[\d.,' ]*( ?(?:%|[$€£¥)-]|[^\W\d]{1,5}|°\w?|\w+/\w+))?")
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?\b.*|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}\b.*"
    r"|\d\d?:\d\d.*"
)


class Decimals(StrEnum):
    """How to read a number such as 1,234 or 1.234, which has two readings."""

    POINT = auto()
    COMMA = auto()
    PLAIN = auto()  # nothing speaks against a decimal point, or for a comma between thousands
    DOUBTFUL = auto()


class Ambiguous(Exception):
    pass


def tidy(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).strip()


def readings(text: str) -> tuple[float | None, float | None]:
    """The number that a tidy cell is with a decimal point, and with a decimal comma."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    if not _DIGIT.match(text):
        infinite = text.lower().lstrip("+-") in ("inf", "infinity")
        return (math.inf, math.inf) if infinite else (None, None)
    bare = text.replace(" ", "").replace("'", "")
    return (
        float(bare.replace(",", "")) if _POINT.fullmatch(text) else None,
        float(bare.replace(".", "").replace(",", ".")) if _COMMA.fullmatch(text) else None,
    )


def number(text: str, decimals: Decimals) -> float | None:
    """NaN for a missing value, and None for a word."""
    if text in MISSING:
        return math.nan
    point, comma = readings(text)
    if point is None or comma is None or point == comma:
        return comma if point is None else point
    if decimals is Decimals.DOUBTFUL or (decimals is Decimals.PLAIN and "," in text):
        raise Ambiguous
    return comma if decimals is Decimals.COMMA else point


def decimals_of(cells: Iterable[str], *, semicolons: bool = False) -> Decimals:
    """Decided by the cells that have only one reading."""
    seen, undecided = set(), set()
    for cell in cells:
        if "." in cell or "," in cell:
            point, comma = readings(tidy(cell))
            if (point is None) != (comma is None):
                seen.add(Decimals.COMMA if point is None else Decimals.POINT)
            elif point != comma:
                undecided.add("," if "," in cell else ".")
    if len(seen) == 1:
        return seen.pop()
    if semicolons and undecided == {","} and not seen:  # that is why they are semicolons
        return Decimals.COMMA
    return Decimals.DOUBTFUL if seen or (semicolons and undecided) else Decimals.PLAIN


def disguise(words: Iterable[str]) -> str | None:
    """What words are that only pass for a category: "dates", or "numbers with a unit or sign"."""
    words = list(words)
    most = max(0.8 * len(words), 2)
    if sum(bool(_DATE.fullmatch(word)) for word in words) >= most:
        return "dates or times"
    marks = Counter((m[1].strip("- "), m[2]) for m in map(_DECORATED.fullmatch, words) if m)
    return "numbers with a unit or sign" if max(marks.values(), default=0) >= most else None
