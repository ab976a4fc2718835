"""What each ending means to the user, and what to try next."""

import numpy as np

from thalweg.problem.points import Derivatives
from thalweg.problem.task import Task
from thalweg.solve.methods import Method
from thalweg.status import Status
from thalweg.verdict.endings import Ending

_AUTO = 'Try method="auto", or another start.'
_MESSAGES = {
    Ending.MINIMUM: (Status.CONVERGED, "Reached a local {minimum}."),
    Ending.VALLEY: (
        Status.CONVERGED,
        "Reached a local {minimum}. It is not unique: f is level in some direction.",
    ),
    Ending.GTOL_MET: (
        Status.CONVERGED,
        "The gradient's norm fell to gtol, with no sign of a saddle.",
    ),
    Ending.SADDLE: (
        Status.SADDLE,
        "Stopped at a saddle or a {maximum}: the slope vanishes, but f is {lower} close by. {auto}",
    ),
    Ending.PLATEAU: (
        Status.PLATEAU,
        "Stopped on a plateau: the slope is almost zero, but f is {lower} farther on. {auto}",
    ),
    Ending.FLAT: (
        Status.PLATEAU,
        "Stopped on a plateau: f has no measurable slope here in some direction, as far as was"
        " probed. Start nearer to where f varies, or use multistart.",
    ),
    Ending.LEVELS_OFF: (
        Status.PLATEAU,
        "There is no {minimum} that way: f levels off without ever turning{heading}. {confine}",
    ),
    Ending.RAN_AWAY: (
        Status.UNBOUNDED,
        "There is no {minimum} that way: f keeps {falling} however far {name} goes. {confine}",
    ),
    Ending.POLE: (
        Status.UNBOUNDED,
        "There is no {minimum} that way: f keeps {falling} without limit towards a singularity."
        " Keep x away from it by {narrower}bounds, or try another start.",
    ),
    Ending.OVERFLOWED: (
        Status.DIVERGED,
        "Diverged: the steps grew without limit. x is the best point passed. {lower_rate}",
    ),
    Ending.LEFT_DOMAIN: (
        Status.DIVERGED,
        "A step reached a point where f or its gradient is NaN. x is the best point passed. Add"
        " bounds that keep x inside the domain. {lower_rate}",
    ),
    Ending.BAD_START: (
        Status.DIVERGED,
        "{subject} or its gradient is NaN or infinite at the start. Start where both are finite.",
    ),
    Ending.EDGE: (
        Status.STALLED,
        "Stopped at the edge of f's domain: just beyond, f or its gradient is NaN or infinite."
        " If the {minimum} may lie on that edge, give the edge as bounds.",
    ),
    Ending.LOWER: (
        Status.STALLED,
        "Stalled: the steps make no progress, though f is {lower} nearby. {auto}",
    ),
    Ending.CREEPING: (
        Status.STALLED,
        "Stalled while f keeps {falling} by ever smaller amounts, along a narrow or kinked valley."
        " Start again from x to go farther.",
    ),
    Ending.JUMP: (
        Status.STALLED,
        "Stopped at a jump in f, which slopes say nothing of. If that is a penalty, give it as"
        " bounds, or let it grow from zero; if it comes from rounding, remove that.",
    ),
    Ending.NOISIER: (
        Status.STALLED,
        "Stalled: f is too noisy here for finite differences. Make it more accurate, or pass jac.",
    ),
    Ending.UNSURE: (
        Status.STALLED,
        "Stalled at a point that could not be confirmed as a {minimum}: f is too rough or too badly"
        " scaled here. Smooth its kinks, rescale the variables, or start again from x.",
    ),
    Ending.GTOL_TOO_FINE: (
        Status.STALLED,
        "This is a {minimum} to working accuracy, but the gradient cannot get as small as gtol."
        " Raise gtol, or leave it out.",
    ),
    Ending.WRONG_SLOPE: (
        Status.STALLED,
        "The gradient does not match {whose} values: jac is wrong. Find the entry with"
        " thalweg.check_gradient.",
    ),
    Ending.BLURRED: (
        Status.STALLED,
        "Stalled: near x, the changes of f are lost in its rounding, so finite differences cannot"
        " place a {minimum}. Pass jac, or subtract the constant part of f.",
    ),
    Ending.STEPS_TAKEN: (
        Status.MAXITER,
        "Took the steps that were asked for; gtol=0 gives no verdict.",
    ),
    Ending.TOO_SLOW: (
        Status.MAXITER,
        "Ran out of steps before reaching a {minimum}. Raise maxiter{or_rate}.",
    ),
    Ending.CIRCLING: (
        Status.MAXITER,
        "Ran out of steps while circling: at this rate the steps overshoot and never settle."
        " {lower_rate}",
    ),
    Ending.CLIMBED: (
        Status.MAXITER,
        "Ran out of steps with f worse than at the start: the steps may be diverging. {lower_rate}",
    ),
    Ending.ENDLESS: (
        Status.MAXITER,
        "Ran out of steps, and there is no {minimum} that way: f keeps {falling}. {confine}",
    ),
    Ending.INFEASIBLE: (
        Status.INFEASIBLE,
        "No point near here meets all the constraints: x violates them least. This finding is"
        " local, so unless they are linear, another start may do better.",
    ),
    Ending.JAMMED: (
        Status.STALLED,
        "Stalled before a constrained {minimum} was confirmed. A function may have a kink or a"
        " singularity here, or the constraints may meet in a cusp. {auto}",
    ),
    Ending.TOO_FINE: (
        Status.STALLED,
        "This is a {minimum} to working accuracy, but a constraint cannot be met to 1e-6 in its own"
        " units. Divide it by the size of its terms.",
    ),
    Ending.OUT_OF_CALLS: (
        Status.MAXITER,
        "Ran out of calls before a {minimum} was confirmed. x is the {best} point so far. Raise"
        " maxfev{or_jac}.",
    ),
    Ending.OUT_OF_TIME: (
        Status.MAXITER,
        "Ran out of time before a {minimum} was confirmed. x is the {best} point so far. Raise"
        " maxtime{or_jac}.",
    ),
    Ending.CALLED_OFF: (
        Status.STOPPED,
        "The callback stopped the run. x is the {best} point so far.",
    ),
    Ending.INTERRUPTED: (Status.STOPPED, "Interrupted. x is the {best} point so far."),
}
_DOWN = {"minimum": "minimum", "maximum": "maximum", "lower": "lower", "falling": "falling"}
_UP = {"minimum": "maximum", "maximum": "minimum", "lower": "higher", "falling": "rising"}


def status_of(ending: Ending) -> Status:
    return _MESSAGES[ending][0]


def message_for(ending: Ending, task: Task, method: Method, variable: int = 0) -> str:
    """`variable` is the one that f falls or levels off along, from 1; negative downwards."""
    words = _UP if task.maximize else _DOWN
    if _MESSAGES[ending][0] is Status.CONVERGED:
        return _MESSAGES[ending][1].format(**words)
    auto, own_rate = method.automatic, method.rule is not None and not method.finds_rate
    other = "Start again from x, or from elsewhere." if auto else _AUTO
    box, name = task.start.box, task.start.layout.name(abs(variable) - 1) if variable else ""
    boxed = box is not None and bool(np.isfinite(box).all())
    ending = Ending.POLE if boxed and ending is Ending.RAN_AWAY else ending
    return _MESSAGES[ending][1].format(
        **words,
        narrower="narrower " * (box is not None),
        name=name or "x",
        auto=other,
        subject="A function" if task.constraints else "The objective",
        whose="a function's" if task.constraints else "the objective's",
        best="latest" if task.constraints else "best",
        lower_rate="Lower the rate, or give the rule by name to have one found."
        if own_rate
        else other,
        or_rate=" or the rate" * own_rate + ', or try method="auto"' * (not auto),
        or_jac=", or pass jac" * (task.objective.derivatives is Derivatives.DIFFERENCES),
        heading=name and f" as {name} {'rises' if variable > 0 else 'falls'}",
        confine="Try another start."
        if boxed
        else f"If {name or 'x'} has limits, give them as bounds.",
    )
