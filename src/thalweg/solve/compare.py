"""A fair race of several methods from one start."""

from collections.abc import Iterator, Mapping
from typing import Any

from thalweg import checks
from thalweg.display import Displayed, Sheet, figure, point_text
from thalweg.errors import InputError
from thalweg.problem.task import Task, read_task
from thalweg.problem.traced import TracedObjective, with_trace
from thalweg.solve.methods import SEVEN, Limits, Method, read_method
from thalweg.solve.minimize import confirmed, solve
from thalweg.solve.ranking import DIGITS, Ranking, is_astray
from thalweg.solve.result import Result, changed_rate, rate_text

_CHANGED_RATE = (
    "Two rates are a run's first and last: a rate that was found is adjusted on the way, while one"
    " that you give stays fixed, and so will not repeat that row."
)


class Race(Displayed, Mapping[str, Result]):
    """Each method's `Result`, with its path, by name and in the order given."""

    def __init__(self, results: Mapping[str, Result], gtol: float = 0.0) -> None:
        self._results = dict(results)
        self._ranking = Ranking(self._results, gtol)

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def ranking(self) -> dict[str, int | None]:
        """Each method's rank, the best first. Equal runs share one; a divergence has None.

        The lowest final value comes first. At one minimum, or at equally low ones, the run that
        converged in the fewest steps does.
        """
        return dict(self._ranking.ranks)

    @property
    def winner(self) -> str | None:
        """The method ranked first. None if two tie, or if it was not heading for a minimum."""
        winners = self._ranking.winners
        return winners[0] if len(winners) == 1 else None

    @property
    def summary(self) -> str:
        """Who won, and why, in a sentence."""
        return self._ranking.summary()

    def sheet(self) -> Sheet:
        first = next(iter(self.values()))
        title, constrained = "The race", len(first.multipliers) > 0
        if first.task:
            title += f" from {point_text(first.task.start.x, first.task.start.layout.name, 6)}"
        header = ("rank", "method", "rate", "steps", "final value", *["violation"] * constrained)
        rows = [
            (str(rank or ""), name, *_figures(self[name], constrained), str(self[name].status))
            for name, rank in self.ranking.items()
        ]
        rates = [_CHANGED_RATE] * any(map(changed_rate, self.values()))
        notes = [self.summary, self._ranking.rule(), *rates, *self._ranking.meanings()]
        return Sheet(title, (*header, "status"), rows, notes)


def _figures(result: Result, constrained: bool) -> list[str]:
    ends = [figure(result.fun, DIGITS), *[figure(result.violation, 2)] * constrained]
    ends = [""] * len(ends) if is_astray(result) else ends
    return [rate_text(result), f"{result.nit:,}", *ends]


def compare(
    objective: Any,
    x0: Any,
    methods: Any = None,
    *,
    maxiter: int = 1000,
    gtol: float | None = None,
    bounds: Any = None,
    constraints: Any = None,
    jac: Any = None,
    args: Any = (),
    maximize: bool = False,
    **unknown: Any,
) -> Race:
    """Run the seven rules, or `methods`, from the same start, and keep their paths.

    `methods` is a list of anything that `minimize` takes as a method, or a dict of them by label.
    Every rule given by name gets the same trial for its rate. Losing a race is no cause for a
    warning, so none is given.

    >>> race = compare("x^2 + 10y^2", [3, 1], ["gd", "adam", "lbfgs"])
    >>> {name: result.status for name, result in race.items()}
    {'gd': 'converged', 'adam': 'converged', 'lbfgs': 'converged'}
    >>> race.winner, race.ranking
    ('lbfgs', {'lbfgs': 1, 'gd': 2, 'adam': 3})
    """
    checks.no_others(unknown, compare)
    limits, maximize = Limits.read(gtol, maxiter), checks.flag("maximize", maximize)
    task = read_task(
        objective, x0, jac=jac, args=args, bounds=bounds, constraints=constraints, maximize=maximize
    )
    entrants = _entrants(SEVEN if methods is None else methods, len(task.start.x))

    def work(task: Task) -> dict[str, Result]:
        return {label: solve(task, way, limits, record=True) for label, way in entrants.items()}

    def all_confirmed(objective: TracedObjective, results: dict[str, Result]) -> dict[str, Result]:
        return {label: confirmed(objective, result) for label, result in results.items()}

    return Race(with_trace(task, work, all_confirmed), limits.gtol or 0.0)


def _entrants(methods: Any, variables: int) -> dict[str, Method]:
    if isinstance(methods, Mapping):
        entrants = {str(label): read_method(method, variables) for label, method in methods.items()}
    else:
        listed = methods if isinstance(methods, list | tuple) else [methods]
        read = [read_method(method, variables) for method in listed]
        names = [method.name for method in read]
        entrants = {}
        for method in read:
            label = method.name
            if names.count(label) > 1 and method.rate is not None and not method.finds_rate:
                label += f" (lr={method.rate:g})"
            entrants[f"{label} #{len(entrants) + 1}" if label in entrants else label] = method
    if not entrants:
        raise InputError("methods is empty; leave it out to race the seven rules")
    return entrants
