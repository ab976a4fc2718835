"""Who won a race: the ranking, and the sentences that tell it."""

import itertools
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from thalweg import checks
from thalweg.display import figure
from thalweg.problem.points import ROUNDINGS
from thalweg.solve.result import FEASIBLE, SAME_PLACE, Result
from thalweg.status import Status
from thalweg.verdict.endings import Ending

DIGITS = 6  # of a final value: what the table shows, and so what decides between two runs
_ROUNDING = 1e-12  # of a run's fall: all that tells one minimum of zero from another
_UNRANKED = "A run that diverged, ran away or ended worse than its start has no rank."


class Ranking:
    """Results in their order of merit. `gtol` is how far short of a minimum a success may stop."""

    def __init__(self, results: Mapping[str, Result], gtol: float = 0.0) -> None:
        self._results, self._gtol = results, gtol
        self._maximize = any(r.task and r.task.maximize for r in results.values())
        self._sign = -1.0 if self._maximize else 1.0
        self._levels = self._level_of_each_success()
        keys = {name: self._key(name) for name, r in results.items() if not why_unranked(r)}
        self.ranks: dict[str, int | None] = {
            name: 1 + sum(other < keys[name] for other in keys.values())
            for name in sorted(keys, key=keys.__getitem__)
        }
        self.ranks |= {name: None for name in results if name not in keys}
        first = [name for name, rank in self.ranks.items() if rank == 1]
        self.winners = [name for name in first if self._levels or _can_win(results[name])]

    def summary(self) -> str:
        """Who won, and why."""
        goal, lowest = self._words()
        if not self.winners:
            return f"No method wins: none reached a {goal}."
        best, alone = self._results[self.winners[0]], len(self.winners) == 1
        *others, last = self.winners
        they = "it" if alone else "they"
        who = f"{last} wins" if alone else f"{', '.join(others)} and {last} tie"
        value, steps = figure(best.fun, DIGITS), f"{best.nit:,} step{'s' * (best.nit != 1)}"
        if not best.success:
            what = f"the {lowest} {'feasible ' * bool(len(best.multipliers))}value"
            but = f"{they} did not converge" if self._levels else "no method converged"
            return f"{who} with {what}, {value} after {steps}, though {but}."
        which = f"the {lowest} {goal} found" if any(self._levels.values()) else f"a {goal}"
        followed = list(self._levels.values()).count(0) > len(self.winners)
        reached = f"{'was' if alone else 'were'} first to reach" if followed else "reached"
        return f"{who}: {they} {reached} {which}, f = {value}, in {steps}."

    def rule(self) -> str:
        goal, lowest = self._words()
        unmet = any(r.violation > FEASIBLE for r in self._results.values())
        sentences = [
            f"Ranked by the {lowest} final value; at an equally good {goal}, by the fewest steps.",
            *["Runs that break a constraint come last, by their violation."] * unmet,
            *[_UNRANKED] * (None in self.ranks.values()),
        ]
        return " ".join(sentences)

    def meanings(self) -> list[str]:
        """What each status says of the runs that have it."""
        groups = defaultdict(list)
        for name in self.ranks:
            result = self._results[name]
            meaning = result.verdict.removeprefix(f"{result.status.capitalize()}: ")
            groups[result.status, meaning].append(name)
        statuses = [status for status, _ in groups]
        return [
            f"{status}{f' ({checks.listing(names)})' * (statuses.count(status) > 1)}: {meaning}"
            for (status, meaning), names in groups.items()
        ]

    def _words(self) -> tuple[str, str]:
        return ("maximum", "highest") if self._maximize else ("minimum", "lowest")

    def _key(self, name: str) -> tuple[float, ...]:
        """A run that did not converge follows every one that did, unless it is clearly better."""
        result = self._results[name]
        if result.success:
            return FEASIBLE, self._levels[name], 0, result.nit
        unbeaten = [
            level
            for other, level in self._levels.items()
            if not self._beats(result, self._results[other])
        ]
        value = self._sign * float(figure(result.fun, DIGITS))
        return max(result.violation, FEASIBLE), max(unbeaten, default=-1) + 0.5, value, result.nit

    def _level_of_each_success(self) -> dict[str, int]:
        """0 for runs that reached the best minimum or one as good, 1 for the next, and so on."""
        ends = [(name, r) for name, r in self._results.items() if r.success]
        ends.sort(key=lambda end: self._sign * end[1].fun)
        levels = {name: 0 for name, _ in ends[:1]}
        for (before, a), (name, b) in itertools.pairwise(ends):
            levels[name] = levels[before] + self._beats(a, b)
        return levels

    def _beats(self, rival: Result, success: Result) -> bool:
        """Whether a run has found better ground than the minimum at which another converged."""
        apart = np.abs(success.flat - rival.flat)
        if (apart <= SAME_PLACE * np.minimum(_journey(success), 1 + np.abs(success.flat))).all():
            return False
        size = abs(success.fun)
        fall = size if success.values is None else abs(success.values[0] - success.fun)
        unfinished = self._gtol * np.linalg.norm(apart)  # the most, in a convex basin
        slack = unfinished + 10.0**-DIGITS * min(size, fall) + _ROUNDING * fall
        return bool(self._sign * (success.fun - rival.fun) > slack + ROUNDINGS * success.noise)


def is_astray(result: Result) -> bool:
    """Whether `fun` is only the best value passed on the way to nowhere."""
    return result.status in (Status.DIVERGED, Status.UNBOUNDED)


def why_unranked(result: Result) -> str | None:
    """In a few words, for a legend."""
    if is_astray(result):
        return str(result.status)
    if result.ending is Ending.ENDLESS:
        return "ran away"
    return "worse than its start" if _lost_ground(result) else None


def _lost_ground(result: Result) -> bool:
    """Under constraints, a worse value may be the price of meeting them."""
    if result.values is None or result.status is not Status.MAXITER or len(result.multipliers):
        return result.ending is Ending.CLIMBED
    rise = result.fun - result.values[0]
    return bool(rise < 0 if result.task and result.task.maximize else rise > 0)


def _can_win(result: Result) -> bool:
    """Whether a run that did not converge may at least be near a minimum, or on its way to one."""
    hopeful = result.status in (Status.MAXITER, Status.STALLED)
    return hopeful and result.nit > 0 and result.violation <= FEASIBLE


def _journey(result: Result) -> float:
    return 0.0 if result.path is None else float(np.abs(result.path[0] - result.flat).max())
