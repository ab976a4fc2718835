"""Tokens whose brackets have been paired, for passes that must look ahead."""

from collections.abc import Iterator

from thalweg.errors import InputError
from thalweg.formula.tokens import CLOSERS, Token, refuse

ENDS_OPERAND = frozenset(("name", "quoted", "number", "raised", "e", "!", *CLOSERS.values()))


class Bracketed:
    def __init__(self, text: str, tokens: list[Token]) -> None:
        self.text, self.tokens = text, tokens
        self.closing: dict[int, int] = {}  # by the position of the opening
        unclosed: list[int] = []
        for at, token in enumerate(tokens):
            wanted = CLOSERS[tokens[unclosed[-1]].kind] if unclosed else None
            follows = at and tokens[at - 1].kind in ENDS_OPERAND and unclosed[-1:] != [at - 1]
            if token.kind == wanted and (wanted != "|" or follows):
                self.closing[unclosed.pop()] = at
            elif token.kind in CLOSERS:
                unclosed.append(at)
            elif token.kind in CLOSERS.values():
                while unclosed and tokens[unclosed[-1]].kind == "|":  # it was an "or"
                    unclosed.pop()
                if unclosed and CLOSERS[tokens[unclosed[-1]].kind] == token.kind:
                    self.closing[unclosed.pop()] = at
                elif not unclosed:
                    raise self.error(at, f"unexpected {token.text!r}; it has no bracket to close")
                else:
                    break
        if unclosed:
            raise self.error(unclosed[-1], f"this {tokens[unclosed[-1]].text!r} is never closed")

    def error(self, at: int, reason: str) -> InputError:
        return refuse(self.text, self.tokens[at].start, reason)

    def inside(self, opening: int) -> range:
        return range(opening + 1, self.closing[opening])

    def outermost(self, span: range) -> Iterator[int]:
        """The positions in it, with a whole bracket as its opening."""
        at = span.start
        while at < span.stop:
            yield at
            at = self.closing.get(at, at) + 1

    def split(self, span: range, sign: str) -> list[range]:
        cuts = [at for at in self.outermost(span) if self.tokens[at].text == sign]
        starts, stops = [span.start - 1, *cuts], [*cuts, span.stop]
        return [range(start + 1, stop) for start, stop in zip(starts, stops, strict=True)]

    def kinds(self, span: range) -> list[str]:
        return [self.tokens[at].kind for at in self.outermost(span)]
