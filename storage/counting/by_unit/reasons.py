"""Why a row counts or does not. `health` shows the names."""

from enum import IntEnum, auto


class Reason(IntEnum):
    COUNTED = 0
    TWIN = auto()
    """Identical to another row, but real. Only `repeat` has it, and such a row counts."""
    REPEAT = auto()
    CONFLICTING_ID = auto()
    SUPERSEDED = auto()
    UNRELATED = auto()
    BEFORE_START = auto()
    AFTER_END = auto()
    PHASE_WITHOUT_ARM = auto()
    NO_UNIT = auto()
    UNKNOWN_ARM = auto()
    REPEAT_EXPOSURE = auto()
    OTHER_EXPERIMENT = auto()
    UNREADABLE_VALUE = auto()
    BLANK_VALUE = auto()
    NO_VALUE = auto()
    ORPHAN = auto()
    BEFORE_EXPOSURE = auto()
    BEFORE_WINDOW = auto()
    AFTER_WINDOW = auto()
    BEFORE_STEP = auto()


NAMES = [reason.name.lower().replace("blank", "no") for reason in Reason]
"""To users, a blank value is just one way to have none."""
