"""Every way in which a run can end. `solve.messages` gives each its status and its words."""

from enum import IntEnum, auto

from thalweg.native.kernels import compiled


class Ending(IntEnum):
    RUNNING = 0

    # What the verdict finds of a point.
    MINIMUM = auto()
    VALLEY = auto()  # a minimum, among others of the same value
    LOWER = auto()  # there is lower ground
    NOISIER = auto()  # f is noisier than its differences allowed for
    WRONG_SLOPE = auto()
    RAN_AWAY = auto()
    POLE = auto()
    LEVELS_OFF = auto()
    EDGE = auto()
    JUMP = auto()
    FLAT = auto()  # no slope as far as was looked
    BLURRED = auto()  # nothing but rounding
    UNSURE = auto()

    # What a method makes of that, or comes to by itself.
    GTOL_MET = auto()
    GTOL_TOO_FINE = auto()
    SADDLE = auto()
    PLATEAU = auto()  # nearly flat, with lower ground beyond
    CREEPING = auto()
    OVERFLOWED = auto()
    LEFT_DOMAIN = auto()
    BAD_START = auto()
    STEPS_TAKEN = auto()
    TOO_SLOW = auto()
    CIRCLING = auto()
    CLIMBED = auto()  # out of steps, and above the start
    ENDLESS = auto()  # out of steps on a slope with no bottom
    INFEASIBLE = auto()
    JAMMED = auto()  # under constraints, with no step that helps
    TOO_FINE = auto()  # a minimum, but for the rounding of a constraint
    OUT_OF_CALLS = auto()
    OUT_OF_TIME = auto()
    CALLED_OFF = auto()
    INTERRUPTED = auto()


@compiled
def is_minimum(ending: Ending) -> bool:
    return ending == Ending.MINIMUM or ending == Ending.VALLEY


@compiled
def went_astray(ending: Ending) -> bool:
    """Whether the run's answer is the best point that it passed, and not its last."""
    lost = ending == Ending.OVERFLOWED or ending == Ending.LEFT_DOMAIN or ending == Ending.RAN_AWAY
    return lost or ending >= Ending.OUT_OF_CALLS
