"""From text to a graph. Plain text goes straight to the parser, and never imports `notation`."""

import itertools

from thalweg.errors import InputError
from thalweg.formula import names
from thalweg.formula.parser import MAX_DEPTH, Parsed, Parser
from thalweg.formula.slips.goals import check_no_goal
from thalweg.formula.tokens import Token, Tokens, tokenize
from thalweg.graph.nodes import Graph

_TOO_DEEP = f"the formula nests too deeply; the limit is {MAX_DEPTH} levels"


def parse(text: str, declared: frozenset[str] = frozenset(), graph: Graph | None = None) -> Parsed:
    """`declared` names are `plain`, and always variables."""
    check_no_goal(text, declared)
    try:
        if tokens := _if_plain(text):
            return Parser(text, tokens, declared, graph or Graph()).whole()
        from thalweg.formula.notation.reading import parse_rare

        return parse_rare(text, declared, graph or Graph())
    except RecursionError:
        raise InputError(_TOO_DEEP) from None


def words_in(text: str) -> list[str]:
    """What may be variables in a formula, for a reader that has yet to find a table's columns."""
    if not (tokens := _if_plain(text)):
        from thalweg.formula.notation.reading import rewritten_blind

        try:
            tokens = rewritten_blind(text)
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
    return [token.text for token, after in itertools.pairwise(tokens) if _is_word(token, after)]


def _if_plain(text: str) -> Tokens | None:
    if "\\" in text or "$" in text or (tokens := tokenize(text)).rare:
        return None
    indexed = "_(" in text or "um(" in text or "prod(" in text or "roduct(" in text
    return None if indexed else tokens


def _is_word(token: Token, after: Token) -> bool:
    function = token.text in names.FUNCTIONS or (after.kind == "(" and names.function(token.text))
    return token.kind == "quoted" or (token.kind == "name" and not function)
