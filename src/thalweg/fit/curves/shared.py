"""A global fit: groups that have some parameters in common.

Levenberg-Marquardt descends on the profile of the shared parameters, so the cost is linear in the
groups. Their start is the best of what a few groups suggest.
"""

import dataclasses
from typing import Any

import numpy as np

from thalweg.fit.blocks import stratified
from thalweg.fit.curves.data import Readings
from thalweg.fit.curves.fitter import Setup, fitter, onward
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.passes import Hook
from thalweg.fit.curves.profile import Profile
from thalweg.fit.curves.solver import Found, Groups, Lone
from thalweg.fit.curves.twins import images_of
from thalweg.native.structs import Integers, Matrix, Vector

_TRIED = 12  # groups, on which values for the shared parameters are compared
_ROUNDS = 4  # of searching for the groups' own parameters, and then fitting all
_SAME = 1e-2  # of a shared parameter: a guess so near another is not worth a trial
_BETTER = 1 - 1e-6  # times an rss: a smaller fall is the same minimum, more nearly reached


class Sharing(Groups):
    def __init__(self, rows: Readings, sizes: Integers, shared: Any) -> None:
        super().__init__(rows, sizes)
        self.shared, self.apart = shared, Groups(rows, sizes)  # a mask of the parameters

    def pooled(self, values: Any) -> Any:
        return np.sum(values, axis=-1, keepdims=True).repeat(len(self.sizes), axis=-1)

    def of(self, rows: Readings) -> Sharing:
        return Sharing(rows, self.sizes, self.shared)

    def least_squares(self, setup: Setup) -> Found:
        found = None
        if setup.started:
            θ = np.tile(setup.start, (len(self.sizes), 1))
            if np.isnan(setup.start[self.shared]).any():  # linear ones, which each group solves for
                θ = self.apart.least_squares(dataclasses.replace(setup, maxiter=0)).outcomes.θ
                θ[:, self.shared] = np.median(θ[self.sizes > 0], axis=0)[self.shared]
            found = self._from(setup, Found.at(θ))
        doubted = not found or self._mostly(found.outcomes.doubtful) or setup.model.has_jumps
        if doubted and setup.model.rowwise and (not found or setup.maxiter != 0):
            searched = self._from(setup, self.apart.least_squares(self._likeliest(setup)))
            if not found or self._rss(searched) < _BETTER * self._rss(found):
                searched.searched = dict.fromkeys(range(len(self.sizes)), bool(found))
                found = searched
        assert found
        found.rivals = {}
        return found

    def _mostly(self, flags: Any) -> bool:
        return bool(2 * self.sizes @ flags > self.sizes.sum())

    def _rss(self, found: Found) -> float:
        return float(np.nan_to_num(found.outcomes.rss[self.sizes > 0].sum(), nan=np.inf))

    def _from(self, setup: Setup, found: Found) -> Found:
        """Wherever a group is in doubt, search for its own parameters, and fit all again."""
        for _ in range(_ROUNDS):
            outcomes = self.onward(setup, found).outcomes
            pinned = setup.pinned(self.shared, outcomes.θ[self.sizes.argmax()])
            own = (pinned.lower < pinned.upper)[setup.model.linear == 0].any()
            which = np.flatnonzero((outcomes.doubtful | setup.model.has_jumps) * self.sizes)
            if not (own and len(which) and setup.model.rowwise and setup.maxiter != 0):
                break
            other = self._only(which).apart.least_squares(pinned)
            better = other.outcomes.rss < _BETTER * np.nan_to_num(outcomes.rss[which], nan=np.inf)
            if not better.any():
                break
            outcomes.θ[which[better]] = other.outcomes.θ[better]
        else:
            self.onward(setup, found)
        return found

    def _only(self, which: Integers) -> Sharing:
        kept = np.isin(np.arange(len(self.sizes)), which)
        return Sharing(self.rows.take(kept.repeat(self.sizes)), self.sizes[kept], self.shared)

    def _likeliest(self, setup: Setup) -> Setup:
        """With the shared parameters fixed at the best of what some groups suggest."""
        used = np.flatnonzero(self.sizes)
        few = self._only(used[stratified(len(used), min(_TRIED / len(used), 1.0))])
        setup = dataclasses.replace(setup, maxiter=None)
        alone = few.apart.least_squares(setup).outcomes.θ
        together = Lone(few.source).least_squares(setup).outcomes.θ[0]
        usual = np.median(alone, axis=0)
        guesses = np.nan_to_num([usual, together, *alone, *few._twins(setup, alone)])
        setups = [setup.pinned(self.shared, θ) for θ in guesses]
        found = sorted((few.apart.least_squares(pinned) for pinned in setups), key=few._rss)
        best = min((few._from(setup, start) for start in found[:3]), key=few._rss)
        return setup.pinned(self.shared, np.nan_to_num(best.outcomes.θ[0]))

    def _twins(self, setup: Setup, alone: Matrix) -> list[Vector]:
        """Each group alone fits as well with like terms exchanged, but not all groups together.

        An exchange among the shared parameters themselves is left out, as it changes no curve.
        """
        model, θ, shared = setup.model, np.nan_to_num(np.median(alone, axis=0)), self.shared
        found, seen = [], [np.sort(np.abs(alone[:, shared]))]
        for start in images_of(model, θ):
            if model.linear[shared].any() or (np.abs(start) != np.abs(θ))[shared].any():
                inside = start.clip(setup.lower, setup.upper)
                again = dataclasses.replace(setup, start=inside, started=True)
                twins = self.apart.least_squares(again).outcomes.θ
                sizes = np.sort(np.abs(twins[:, shared]))
                if not any(self._mostly(np.isclose(sizes, s, _SAME, 0).all(axis=1)) for s in seen):
                    found.append(np.median(twins, axis=0))
                    seen.append(sizes)
        return found

    def onward(self, setup: Setup, found: Found) -> Found:
        first, outcomes = int(self.sizes.argmax()), found.outcomes
        outer = Found.at(np.nan_to_num(outcomes.θ[first, None]), outcomes.scale[first])
        fixed = setup.pinned(~self.shared, outer.outcomes.θ[0])
        job = fitter(fixed, self.own(first)[0], outer.outcomes, self.edges[:0], len(self.rows))
        profile = Profile(setup, self, self.shared, outcomes, job.lm)
        job.lm.linear, job.strides[:] = 0 * job.lm.linear, found.strides * self.shared
        job.lm.elsewhere = (hook := Hook(profile.sums, len(self.shared), len(self.rows))).elsewhere
        job.nonlinear = False  # since its one group says nothing of how well all are described
        onward(job)
        hook.reraise()
        roots = profile.roots(outer.outcomes.θ[0], outer.outcomes.inverses)
        own = Found(outcomes, strides=found.strides * ~self.shared)
        self.apart.onward(setup.pinned(self.shared, outer.outcomes.θ[0]), own)
        inverses = outcomes.inverses.reshape(roots.shape)
        roots[np.isnan(inverses[:, :, 0]), 0] = np.nan
        inverses[:], outcomes.steps[:] = roots, outer.outcomes.steps[0]
        if not self._mostly(poor := outcomes.endings == Ending.POOR):  # a control may well be flat
            outcomes.endings[poor] = Ending.FITTED
        if (ending := outer.outcomes.endings[0]) != Ending.FITTED:
            outcomes.endings[self.sizes > 0], outcomes.doubtful[:] = ending, 1
        return found
