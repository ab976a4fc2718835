"""From what the caller asks of a table to a `Design`."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

from thalweg.errors import InputError
from thalweg.fit.linear.data.design import Design
from thalweg.fit.linear.data.terms import columns_of, factors_of, may_be_formula, names_in
from thalweg.tables import cells
from thalweg.tables.cells import name_key
from thalweg.tables.columns import Account
from thalweg.tables.table import Options, Selection, Sought, Table, position

_MOST_CELLS, _MOST_SLOPES = 100_000, 200  # coefficients of levels by levels, and by a number


@dataclass(frozen=True)
class Request:
    """Which columns of a table play which part."""

    target: str
    features: Sequence[str] | None
    categorical: Sequence[str]
    binary: bool
    intercept: bool
    options: Options
    weights: str | None = None
    offset: str | None = None
    clusters: str | None = None
    numbered: bool = False  # whether the clusters are known to be numbers that floats tell apart

    @property
    def _others(self) -> list[str]:
        return [name for name in (self.target, self.weights, self.clusters) if name is not None]

    @property
    def sought(self) -> Sought:
        texts = [*(self.features or ()), *filter(None, [self.offset])]
        needed = [*self._others, *self.categorical, *(t for t in texts if not may_be_formula(t))]
        possible = [name for text in texts if may_be_formula(text) for name in names_in(text)]
        return Sought(needed, possible and [*possible, self.target])

    def plan(self, table: Table) -> tuple[Design, Selection]:
        """A design that knows no levels yet, and the columns to read, with the design's first."""
        names = table.names
        offset = () if self.offset is None else factors_of(self.offset, names)
        taken = [position(names, name) for name in [*self._others, *columns_of([offset])]]
        features = self.features
        if features is None:
            spare = (name for at, name in enumerate(names) if at not in taken)
            features = [name for name in spare if name and name not in table.index]
        terms = {feature: factors_of(feature, names) for feature in features}
        columns = columns_of([*terms.values(), offset])
        used = [position(names, name) for name in columns_of(terms.values())]
        if len({*map(name_key, features)}) < len(features) or taken[0] in used:
            raise InputError(
                "a column is used twice; features must not repeat or include the target"
            )
        read = list({name_key(name): name for name in [*columns, *self._others]}.values())
        listed = {position(names, name) for name in self.categorical}
        if self.clusters and not self.numbered and taken[len(self._others) - 1] not in used:
            listed.add(position(names, self.clusters))  # long ids would merge as floats
        as_text = [name for name in read if position(names, name) in listed]
        computed = [f for term in terms.values() for f in term if f.variables]
        numeric = [self.target] * (not self.binary) + [*filter(None, [self.weights])]
        numeric += columns_of([tuple(computed), offset])
        keys = set(map(name_key, numeric))
        places = {name_key(name): at for at, name in enumerate(read)}
        roles = {role: getattr(self, role) for role in ("target", "weights", "clusters")}
        rows = {role: places[name_key(name)] for role, name in roles.items() if name is not None}
        design = Design(terms, offset, read[: len(columns)], rows)
        return design, Selection(read, as_text, [name for name in read if name_key(name) in keys])


def design_of(request: Request, design: Design, selection: Selection, account: Account) -> Design:
    account.refuse_empty()
    features = account.tallies[: len(design.columns)]
    levels = {name_key(tally.name): tally.levels() for tally in features if tally.texts}
    for tally in features:
        if not tally.texts or tally.name in selection.as_text or tally.declared:
            continue
        name, words = tally.name, levels[name_key(tally.name)]
        mend = "leave it out with features= (--features), or list it in categorical="
        if kind := cells.disguise(words):
            raise InputError(f"column {name!r}, with {words[0]!r}, holds {kind}. Or {mend}")
        if len(words) == account.rows > 2:
            raise InputError(
                f"column {name!r} is text that differs in every row, like an id; {mend}"
            )
    clusters = account.tallies[design.roles.get("clusters", design.roles["target"])]
    named = clusters.levels() if request.clusters and clusters.texts else None
    design = dataclasses.replace(design, levels=levels, clusters=named)
    design = dataclasses.replace(design, whole=_whole_factors(design, request.intercept))
    for feature, term in design.terms.items():
        count = math.prod(len(design.levels_of(factor) or "1") for factor in term)
        if len(term) > 1 and count > (
            _MOST_CELLS if all(map(design.levels_of, term)) else _MOST_SLOPES
        ):
            raise InputError(f"{feature!r} would have {count:,} coefficients; group its levels")
    return design


def _whole_factors(design: Design, intercept: bool) -> frozenset[tuple[str, str]]:
    """As R has it: a factor drops its first level if the term without that factor is there too.

    A feature paired with "" has all its cells but the first.
    """
    present = {frozenset(term) for term in design.terms.values()}
    present |= {frozenset()} if intercept else set()
    whole = set()
    for feature, term in design.terms.items():
        texts = [factor for factor in term if design.levels_of(factor)]
        alone = [factor for factor in texts if frozenset(term) - {factor} not in present]
        whole |= {(feature, factor.text) for factor in alone}
        if texts and alone == texts:  # its cells add up to its numbers' product, or to a constant
            whole |= {(feature, "")} if (total := frozenset(term) - {*texts}) in present else set()
            present.add(total)
    return frozenset(whole)
