r"""Reads everyday LaTeX as plain tokens: `\frac{a}{b}` becomes `{{a}/{b}}`."""

import functools
import re
import unicodedata
from collections.abc import Callable, Container

from thalweg.errors import InputError
from thalweg.formula import names
from thalweg.formula.notation.brackets import Bracketed
from thalweg.formula.slips import unsupported
from thalweg.formula.slips.goals import NO_GOAL
from thalweg.formula.tokens import Token, plain, refuse, token_at

_GREEK = {
    spell(unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")): letter
    for spell, letters in ((str.lower, "αβγδεζηθικλμνξρστυφχψω"), (str.title, "ΓΔΘΛΞΠΣΦΨΩ"))
    for letter in letters
} | {"ell": "l"}
_SIGNS = {"cdot": "*", "times": "*", "ast": "*", "div": "/", "vert": "|", "ne": "!=", "neq": "!="}
_SIGNS |= {"lfloor": "⌊", "rfloor": "⌋", "lceil": "⌈", "rceil": "⌉", "{": "(", "}": ")"}
_SIGNS |= {"lt": "<", "gt": ">", "land": "and", "wedge": "and", "lor": "or", "vee": "or"}
_SIGNS |= {f"{s}e{end}": f"{c}=" for s, c in ("l<", "g>") for end in ("", "q", "qslant")}
_SIGNS |= {"lbrack": "(", "rbrack": ")", "lbrace": "(", "rbrace": ")", "rvert": ")"}
_SIGNS |= dict.fromkeys(("dots", "ldots", "cdots"), "..") | {"coloneqq": "="}
_FONTS = "operatorname|mathrm|mathit|mathbf|mathsf|boldsymbol|bm|vec|text|textrm|textit|mbox"

_SPACE = re.compile(
    r"(?:[\s\u200b$~]|\\[\s,;:!>()\[\]]|\\(?:begin|end)\{(?:equation|displaymath)\*?\}"
    r"|\\(?:q?quad|(?:display|text)style|(?:no)?limits|thinspace|[bB]igg?[lr]?)(?![A-Za-z]))*+"
)
_COMMAND = re.compile(r"\\([A-Za-z]+|.?)")
_LETTERS = re.compile(r"[A-Za-z]+[0-9]*|(?![π_])[^\W\d]")
_WHOLE_NAME = re.compile(r"\w+")
_WORD = re.compile(r"\*?\s*\{\s*(\\?\w[\w ]*?)\s*\}|\s+([A-Za-z])")
_LABEL = re.compile(
    rf"\{{\s*(?:\\(?:{_FONTS})\s*\{{(\w+)\}}|\\?([^\W\d]\w*))\s*\}}"
    rf"|\\(?:{_FONTS})\s*\{{(\w+)\}}|\\([A-Za-z]+)|([0-9]+|[^\W\d_])"
)
_BRACKET = re.compile(r"\s*(?:\\left\s*)?\((?P<lone>\s*\\?\w+\s*(?:\\right\s*)?\))?")
_GROUP = functools.reduce(lambda inner, _: rf"\{{(?:[^{{}}]|{inner})*+\}}", range(5), r"\{\}")
_POWER = re.compile(rf"\s*\^\s*(?:{_GROUP}|\\?\w)|")
_BELOW = re.compile(r"\s*(?:\\limits\s*)?_")
_MIXED = re.compile(r"\s*(?:\{\s*[0-9]+\s*\}|[0-9])\s*(?:\{\s*[0-9]+\s*\}|[0-9])")
_DERIVATIVE = re.compile(
    r"\{\s*(?:d|\\mathrm\{d\})(?:[^{}]|\{\w\})*\}\s*\{\s*(?:d|\\mathrm\{d\}) ?\w"
)
_PRODUCT = re.compile(r"(?![A-Z][a-df-su-w]$|d)(?:.[A-Za-z]|.[^aeiou]{2}|[a-z][xyzt]e)[0-9]*")
_QUANTITY = re.compile(rf"\s*(?:[A-Za-z]|\\(?:{'|'.join(_GREEK)})\b)")
_CASE = re.compile(r"\s*,?\s*&\s*(?:\\\w+\s*\{\s*(?:if|for|when)\s*\}|(?:if|for)\b)?")
_OTHERWISE = re.compile(r"\s*(?:\\\w+\s*\{\s*)?(?:otherwise|else)(?:[\s.,]*\})?")
_ROW = re.compile(r"[\s,.;]*(?:(?:\\\\\s*)?(?P<last>\\end\{cases\})|\\\\)")


class Reader:
    def __init__(self, text: str, declared: Container[str]) -> None:
        self.text, self.declared = text, declared
        self.tokens: list[Token] = []
        self.start = self.at = 0  # of the piece that is being read, and beyond it

    def whole(self) -> list[Token]:
        while self.more():
            self.item()
        return self.tokens

    def more(self) -> bool:
        self.take(_SPACE)
        self.start = self.at
        return self.at < len(self.text)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def put(self, kind: str, text: str | None = None) -> None:
        self.tokens.append(Token(kind, text or kind, self.start, self.at))

    def error(self, reason: str) -> InputError:
        return refuse(self.text, self.start, reason)

    def item(self) -> None:
        if command := self.take(_COMMAND):
            self.command(command[1])
        elif self.text[self.at] == "_":
            raise self.error("a subscript must come directly after its name, before any power")
        elif _LETTERS.match(self.text, self.at) and self.text[self.at].isalpha():
            self.letters()
        elif self.text[self.at] == "{":
            self.argument()
        else:
            self.tokens.append(token := token_at(self.text, self.at))
            self.at = token.stop
            if token.kind == "^" and re.match(r"[0-9][A-Za-z]", self.text[self.at : self.at + 2]):
                self.argument()

    def argument(self, opening: str = "{", closing: str = "}") -> None:
        """What TeX takes for one: a group, a command or a character."""
        if not self.more():
            raise self.error("the formula ends where an argument should be")
        first, start = self.text[self.at], self.at
        self.at += first == "{"
        self.put(opening)
        if first == "{":
            self.until(lambda: self.text[self.at] == "}", start)
            self.at += 1
        elif first.isascii() and first.isalnum():
            self.at += 1
            self.put("number" if first.isdigit() else "name", first)
        else:
            self.item()
        self.put(closing)

    def until(self, ends: Callable[[], object], opening: int) -> None:
        while self.more():
            if ends():
                return
            self.item()
        raise refuse(self.text, opening, "this is never closed")

    def command(self, word: str) -> None:
        if word in _SIGNS:
            self.put(_SIGNS[word])
        elif word in ("left", "right", "lvert"):
            self.delimiter(word)
        elif word in ("frac", "dfrac", "tfrac", "cfrac"):
            self.fraction()
        elif word == "sqrt":
            self.root()
        elif word in ("sum", "prod"):
            self.symbol("name", "∑" if word == "sum" else "∏")
        elif word == "pi":
            self.symbol("name", "pi")
        elif word in _GREEK or word.removeprefix("var") in _GREEK:
            self.greek(word.removeprefix("var"))
        elif word in _FONTS.split("|") and (match := self.take(_WORD)):
            self.word(match[1] or match[2], operator=word == "operatorname")
        elif word == "begin" and self.take(re.compile(r"\{cases\}")):
            self.cases()
        elif names.function(word):
            self.function(word)
        else:
            mend = unsupported.lacking(word) or "write it out in plain signs"
            raise self.error(f"formulas have no \\{word[:30]}; {mend}")

    def delimiter(self, side: str) -> None:
        if side == "lvert" or self.take(re.compile(r"\s*(?:\||\\[lr]?vert)")):
            if side != "right":
                self.put("function", "abs")
            self.put(")" if side == "right" else "(")
        elif self.take(re.compile(r"\s*[(\[]")):
            self.put("(")
        elif self.take(re.compile(r"\s*[)\]]")):
            self.put(")")

    def fraction(self) -> None:
        after_number = self.tokens and self.tokens[-1].kind == "number"
        raised = len(self.tokens) > 1 and self.tokens[-2].kind == "^"
        if after_number and not raised and _MIXED.match(self.text, self.at):
            raise self.error(r"this may be a mixed number: write + or \cdot before the fraction")
        if _DERIVATIVE.match(self.text, self.at) and "d" not in self.declared:
            raise self.error("this reads as a derivative: write its result")
        self.put("{")
        self.argument()
        self.put("/")
        self.argument()
        self.put("}")

    def root(self) -> None:
        if not self.take(re.compile(r"\s*\[")):
            self.put("function", "sqrt")
            self.argument("(", ")")
            return
        self.put("function", "root")
        self.put("(")
        self.until(lambda: self.text[self.at] == "]", self.start)
        self.at += 1
        self.argument(",", ")")

    def cases(self) -> None:
        self.put("function", "Piecewise")
        opening, ending = self.start, None
        while not (ending and ending["last"]):
            self.put("," if ending else "(")
            self.put("(")
            self.until(lambda: self.take(_CASE), opening)
            self.put(",")
            if self.more() and self.take(_OTHERWISE):
                self.put("name", "True")
            self.until(lambda: _ROW.match(self.text, self.at), opening)
            ending = self.take(_ROW)
            self.put(")")
        self.put(")")

    def function(self, word: str) -> None:
        if word.lower() == "log" and self.text.startswith("_", self.at):
            self.at += 1
            self.put("name", "log_")
            if digits := self.take(re.compile("[0-9]+")):
                self.put("number", digits[0])
            else:
                self.argument()
        elif word in names.ANY_ARGUMENTS and _BELOW.match(self.text, self.at):
            raise self.error(NO_GOAL.format(rf"\{word} and its subscript"))
        else:
            self.put("function", word)
        if self.more() and self.text[self.at] == "^":
            self.at += 1
            self.put("^")
            if self.more() and self.text[self.at] != "-":
                self.argument()
        if self.more() and self.text[self.at] == "{":  # as in \sin{\left(x\right)}
            first = len(self.tokens)
            self.argument()
            inner = self.tokens[first + 1 : -1]
            bracketed = inner and inner[0].kind == "("
            if bracketed and Bracketed(self.text, inner).closing[0] == len(inner) - 1:
                self.tokens[first:] = inner

    def word(self, word: str, *, operator: bool) -> None:
        """What is in upright or bold type."""
        if word[0] == "\\":
            self.command(word[1:])
        elif word == "e" and not self.text.startswith("_", self.at):
            self.put("e")
        elif word in ("and", "or"):
            self.put(word)
        elif word in names.FUNCTIONS or (names.function(word) and (operator or self.bracket())):
            self.function(word)
        elif operator:
            mend = unsupported.lacking(word) or "write it out, or pass a Python function"
            raise self.error(f"unknown function {word[:30]!r}; {mend}")
        else:
            self.symbol("name" if self.bracket() or word == "pi" else "quoted", plain(word))

    def bracket(self) -> re.Match[str] | None:
        """The one that follows, after any power."""
        power = _POWER.match(self.text, self.at)
        return _BRACKET.match(self.text, power.end() if power else self.at)

    def greek(self, word: str) -> None:
        letter, bracket = _GREEK[word], self.bracket()
        name = letter if letter in self.declared or letter in self.text else word
        if bracket and name not in self.declared:
            if letter == "Γ":
                self.function("gamma")
                return
            if bracket["lone"] or letter in unsupported.SPECIAL_FUNCTIONS:
                mend = r"write it out, or if it is a variable write \cdot after it"
                raise self.error(f"\\{word} reads as a function that formulas lack: {mend}")
        if letter == "Δ" and name not in self.declared and _QUANTITY.match(self.text, self.at):
            mend = r"write \mathrm{dx} for one name, or \cdot after it for a product"
            raise self.error(f"\\Delta reads as a difference: {mend}")
        self.symbol("quoted", name)

    def letters(self) -> None:
        """TeX sets each letter as a factor, but a run that looks like a word was meant as one."""
        whole = _WHOLE_NAME.match(self.text, self.at)
        if whole and "_" in whole[0][:-1] and plain(whole[0]) in self.declared:
            self.take(_WHOLE_NAME)
            self.put("quoted", plain(whole[0]))
            return
        word = plain(self.take(_LETTERS)[0])  # type: ignore[index]
        if (
            word in self.declared
            or len(word.rstrip("0123456789")) == 1
            or word in ("pi", "and", "or")
        ):
            self.symbol("name", word)
        elif word in names.FUNCTIONS or (names.function(word) and self.bracket()):
            self.function(word)
        elif word in _GREEK:
            self.greek(word)
        elif _PRODUCT.fullmatch(word) and word.isascii():
            *first, last = re.findall("[A-Za-z][0-9]*", word)
            for letter in first:
                self.tokens.append(Token("name", letter, self.start, self.start + 1))
                self.start += 1
            self.symbol("name", last)
        else:
            mend = rf"write \mathrm{{{word[:30]}}} for one name, or spaces between its factors"
            raise self.error(f"{word[:30]} is ambiguous: {mend}")

    def symbol(self, kind: str, name: str) -> None:
        """A name, with its subscript in braces if it has one."""
        after = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
        if not self.text.startswith("_", after):
            self.put(kind, name + "_" * (name in "∑∏"))
            return
        self.at = after + 1
        start = self.start
        self.more()
        self.start = start
        self.put(kind, f"{name}_")
        self.start = opening = self.at
        if not (label := self.take(_LABEL)):
            self.argument()
            return
        if (
            label[5]
            and label[5].isalpha()
            and re.match("[A-Za-z]+(?![_^A-Za-z])", self.text[self.at :][:40])
        ):
            mend = "put all of it in braces, or a space after its first letter"
            raise refuse(self.text, opening, f"this subscript is ambiguous: {mend}")
        word = plain(next(filter(None, label.groups())))
        self.put("{")
        self.put("number" if word.isdecimal() else "name", word)
        self.put("}")
