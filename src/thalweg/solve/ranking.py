"""Who won a race: the ranking, and the sentences that tell it."""

import itertools
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from thalweg import checks
from thalweg.display import figure
from thalweg.solve.result import FEASIBLE, Result
from thalweg.status import Status
from thalweg.verdict.endings import Ending

DIGITS = 6  # of a final value: what the table shows, and so what decides between two runs
_SAME_PLACE = 1e-4  # of a variable's size, as `multistart` merges its ends
_ROUNDING = 1e-12  # of a run's fall: all that tells one minimum of zero from another


class Ranking:
    """Results in their order of merit. `gtol` is how far short of a minimum a success may stop."""

    def __init__(self, results: Mapping[str, Result], gtol: float = 0.0) -> None:
        self._results, self._gtol = results, gtol
        self._maximize = any(r.task and r.task.maximize for r in results.values())
        self._sign = -1.0 if self._maximize else 1.0
        self._levels = self._level_of_each_success()
        keys = {name: self._key(name) for name, r in results.items() if not is_astray(r)}
        self.ranks: dict[str, int | None] = {
            name: 1 + sum(other < keys[name] for other in keys.values())
            for name in sorted(keys, key=keys.__getitem__)
        }
        self.ranks |= {name: None for name in results if name not in keys}
        first = [name for name, rank in self.ranks.items() if rank == 1]
        self.winners = [name for name in first if _can_win(results[name])]

    def summary(self) -> str:
        """Who won, and why."""
        goal, lowest, lower = self._words()
        if not self.winners:
            return f"No method wins: none reached a {goal}."
        best, alone = self._results[self.winners[0]], len(self.winners) == 1
        who = f"{checks.listing(self.winners)} {'wins' if alone else 'tie'}"
        value, steps = figure(best.fun, DIGITS), f"{best.nit:,} step{'s' * (best.nit != 1)}"
        if not best.success:
            what = f"the {lowest} {'feasible ' * bool(len(best.multipliers))}value"
            return f"{who} with {what}, {value} after {steps}, but no method converged."
        which = f"the {lowest} {goal} found" if any(self._levels.values()) else f"a {goal}"
        if list(self._levels.values()).count(0) > len(self.winners):
            steps = f"the fewest steps, {best.nit:,}"
        sentence = f"{who}: {'it' if alone else 'they'} reached {which}, f = {value}, in {steps}."
        beyond = [
            name
            for name, r in self._results.items()
            if not (r.success or is_astray(r) or r.violation > FEASIBLE)
            and self._sign * (best.fun - r.fun) > self._slack(best, r)
        ]
        return sentence + f" {checks.listing(beyond)} got {lower} without converging." * any(beyond)

    def rule(self) -> str:
        goal, lowest, _ = self._words()
        unmet = any(r.violation > FEASIBLE for r in self._results.values())
        return (
            f"Ranking: first the runs that converged, by the {lowest} {goal} and then the fewest"
            f" steps; then the others, by {'violation and ' * unmet}final value."
        ) + " A run that diverged or ran away has no rank." * (None in self.ranks.values())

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

    def _words(self) -> tuple[str, str, str]:
        return ("maximum", "highest", "higher") if self._maximize else ("minimum", "lowest", "lower")

    def _key(self, name: str) -> tuple[float, ...]:
        result = self._results[name]
        if result.success:
            return 0, self._levels[name], result.nit
        value = self._sign * float(figure(result.fun, DIGITS))
        return 1, max(result.violation, FEASIBLE), value, result.nit

    def _level_of_each_success(self) -> dict[str, int]:
        """0 for the runs that reached the best minimum, or one as good, 1 for the next, and so on."""
        ends = [(name, r) for name, r in self._results.items() if r.success]
        ends.sort(key=lambda end: self._sign * end[1].fun)
        levels = {name: 0 for name, _ in ends[:1]}
        for (before, a), (name, b) in itertools.pairwise(ends):
            levels[name] = levels[before] + bool(abs(b.fun - a.fun) > self._slack(b, a))
        return levels

    def _slack(self, success: Result, other: Result) -> float:
        """By how much another run may be better, and yet have found no better minimum."""
        apart = np.abs(success.flat - other.flat)
        if (apart <= _SAME_PLACE * np.minimum(_journey(success), 1 + np.abs(success.flat))).all():
            return np.inf
        size = abs(success.fun)
        fall = size if success.values is None else abs(success.values[0] - success.fun)
        unfinished = self._gtol * float(np.linalg.norm(apart))  # the most, in a convex basin
        return float(unfinished + 10.0**-DIGITS * min(size, fall) + _ROUNDING * fall)


def is_astray(result: Result) -> bool:
    """Whether `fun` is only the best value passed on the way to nowhere."""
    return result.status in (Status.DIVERGED, Status.UNBOUNDED)


def _can_win(result: Result) -> bool:
    """It has reached a minimum, or may be on its way to one."""
    under_way = result.status is Status.MAXITER and result.ending is not Ending.ENDLESS
    return result.success or (under_way and result.nit > 0 and result.violation <= FEASIBLE)


def _journey(result: Result) -> float:
    return 0.0 if result.path is None else float(np.abs(result.path[0] - result.flat).max())
