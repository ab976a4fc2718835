"""What each ending means to the user, and what to try next."""

from thalweg.solve import endings as end
from thalweg.solve.methods import Method
from thalweg.solve.objective import Task
from thalweg.status import Status

_AUTO = 'Try method="auto", or another start.'
_MESSAGES = {
    end.MINIMUM: (Status.CONVERGED, "Reached a local {minimum}."),
    end.VALLEY: (
        Status.CONVERGED,
        "Reached a local {minimum}. It is not unique: f is level in some direction.",
    ),
    end.GTOL_MET: (Status.CONVERGED, "The gradient's norm fell to gtol, with no sign of a saddle."),
    end.SADDLE: (
        Status.SADDLE,
        "Stopped at a saddle or a {maximum}: the slope vanishes, but f is {lower} close by. {auto}",
    ),
    end.PLATEAU: (
        Status.PLATEAU,
        "Stopped on a plateau: the slope is almost zero, but f is {lower} farther on. {auto}",
    ),
    end.FLAT: (
        Status.PLATEAU,
        "Stopped on a plateau: f has no measurable slope here in some direction, as far as was"
        " probed. Start nearer to where f varies, or use multistart.",
    ),
    end.LEVELS_OFF: (
        Status.PLATEAU,
        "There is no {minimum} that way: f levels off without ever turning. Add bounds, or try"
        " another start.",
    ),
    end.RAN_AWAY: (
        Status.UNBOUNDED,
        "There is no {minimum} that way: f keeps {falling} however far x goes. Add bounds, or try"
        " another start.",
    ),
    end.POLE: (
        Status.UNBOUNDED,
        "There is no {minimum} that way: f keeps {falling} without limit towards a singularity."
        " Add bounds that exclude it.",
    ),
    end.OVERFLOWED: (
        Status.DIVERGED,
        "Diverged: the steps grew without limit. x is the best point passed. {lower_rate}",
    ),
    end.LEFT_DOMAIN: (
        Status.DIVERGED,
        "A step reached a point where f or its gradient is NaN. x is the best point passed. Add"
        " bounds that keep x inside the domain. {lower_rate}",
    ),
    end.BAD_START: (
        Status.DIVERGED,
        "The objective or its gradient is NaN or infinite at the start. Start where both are"
        " finite.",
    ),
    end.EDGE: (
        Status.STALLED,
        "Stopped at the edge of f's domain: just beyond, f or its gradient is NaN or infinite."
        " If the {minimum} may lie on that edge, give the edge as bounds.",
    ),
    end.STUCK: (
        Status.STALLED,
        "Stalled: the steps make no progress, though f is {lower} nearby. {auto}",
    ),
    end.CREEPING: (
        Status.STALLED,
        "Stalled while f keeps {falling} by ever smaller amounts, along a valley or towards a jump:"
        " there may be no {minimum} that way. Add bounds, or try another start.",
    ),
    end.UNSURE: (
        Status.STALLED,
        "Stalled at a point that could not be confirmed as a {minimum}: f is too rough or too badly"
        " scaled here. Smooth its kinks, rescale the variables, or start again from x.",
    ),
    end.GTOL_TOO_FINE: (
        Status.STALLED,
        "This is a {minimum} to working accuracy, but the gradient cannot get as small as gtol."
        " Raise gtol, or leave it out.",
    ),
    end.WRONG_SLOPE: (
        Status.STALLED,
        "The gradient does not match the objective's values: {wrong_slope}",
    ),
    end.BLURRED: (
        Status.STALLED,
        "Stalled: near x, the changes of f are lost in its rounding, so finite differences cannot"
        " place a {minimum}. Pass jac, or subtract the constant part of f.",
    ),
    end.STEPS_TAKEN: (
        Status.MAXITER,
        "Took the steps that were asked for; gtol=0 gives no verdict.",
    ),
    end.TOO_SLOW: (
        Status.MAXITER,
        "Ran out of steps before reaching a {minimum}. Raise maxiter{or_rate}.",
    ),
    end.CIRCLING: (
        Status.MAXITER,
        "Ran out of steps while circling: at this rate the steps overshoot and never settle."
        " {lower_rate}",
    ),
    end.ENDLESS: (
        Status.MAXITER,
        "Ran out of steps, and there is no {minimum} that way: f keeps {falling}. Add bounds, or"
        " try another start.",
    ),
    end.CALLED_OFF: (Status.STOPPED, "The callback stopped the run. x is the best point so far."),
    end.INTERRUPTED: (Status.STOPPED, "Interrupted. x is the best point so far."),
}
_DOWN = {"minimum": "minimum", "maximum": "maximum", "lower": "lower", "falling": "falling"}
_UP = {"minimum": "maximum", "maximum": "minimum", "lower": "higher", "falling": "rising"}


def status_of(ending: int) -> Status:
    return _MESSAGES[ending][0]


def message_for(ending: int, task: Task, method: Method) -> str:
    auto, own_rate = method.escapes, method.rule is not None and not method.finds_rate
    own_jac = getattr(task.objective, "jac", None) is not None
    other = "Start again from x, or from elsewhere." if auto else _AUTO
    return _MESSAGES[ending][1].format(
        **_UP if task.maximize else _DOWN,
        auto=other,
        lower_rate="Lower the rate, or give the rule by name to have one found."
        if own_rate
        else other,
        or_rate=" or the rate" * own_rate + ', or try method="auto"' * (not auto),
        wrong_slope="jac is wrong. Find the entry with thalweg.check_gradient."
        if own_jac
        else "finite differences fail on this function. Pass jac, or rescale the variables.",
    )
