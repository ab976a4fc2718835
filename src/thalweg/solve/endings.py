"""Every way in which a run can end. `messages` gives each its status and its words."""

from thalweg.native.kernels import compiled

(
    RUNNING,
    MINIMUM,
    VALLEY,  # a minimum, among others of the same value
    GTOL_MET,
    SADDLE,
    PLATEAU,  # nearly flat, with lower ground beyond
    FLAT,  # no slope as far as was looked
    LEVELS_OFF,
    RAN_AWAY,
    POLE,
    OVERFLOWED,
    LEFT_DOMAIN,
    BAD_START,
    EDGE,
    STUCK,
    CREEPING,
    UNSURE,
    GTOL_TOO_FINE,
    WRONG_SLOPE,
    BLURRED,
    STEPS_TAKEN,
    TOO_SLOW,
    CIRCLING,
    ENDLESS,  # out of steps on a slope with no bottom
    CALLED_OFF,
    INTERRUPTED,
) = range(26)


@compiled
def went_astray(ending: int) -> bool:
    """Whether the run's answer is the best point that it passed, and not its last."""
    return ending in (OVERFLOWED, LEFT_DOMAIN, RAN_AWAY, CALLED_OFF, INTERRUPTED)
