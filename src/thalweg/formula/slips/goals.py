r"""Finds a problem's verb before its formula: `minimize x^2`, `min x^2` or `\min_x x^2`."""

import re
from collections.abc import Container

from thalweg.formula.tokens import refuse

NO_GOAL = (
    "a formula is only the function: leave out {}, and choose with the command minimize or"
    " maximize, or with maximize=True"
)
_GOAL = re.compile(
    r"""[\s$]*+(?:\\(?:text|mathrm|operatorname\*?)\{|\\)?
    ( (?:min|max)imi[sz]e\b | arg\ ?\\?(?:min|max)(?![a-z0-9])
    | (?:min|max)(?:_\w|_\{[\w, ]+\}(?=\ ))?(?=\ +\w) | (?:min|max)_\w(?=\ +\() )""",
    re.VERBOSE | re.IGNORECASE,
)


def check_no_goal(text: str, declared: Container[str]) -> None:
    if (goal := _GOAL.match(text)) and goal[1] not in declared:
        raise refuse(text, goal.start(1), NO_GOAL.format(goal[1]))
