"""What a solver on another device must share with ours, so that both find the same roots."""

from entroscale.calibration import _bounds, _calibrate, _rows, _solvers


class Safeguards:
    """The bracket of a root, and the rules for stopping. Each is explained where it is defined."""

    bound_constants = staticmethod(_bounds.bound_constants)
    far_gap = _rows.FAR
    overshoot = _solvers.OVERSHOOT
    resolution = _solvers.RESOLUTION
    share_of_tolerance = _calibrate.SAFETY
