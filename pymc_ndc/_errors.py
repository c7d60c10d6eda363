"""What the package raises and warns of on purpose."""

PASS_INFORMATION = "Pass information= to get one."


class Refused(ValueError):
    """The question cannot be answered as it was put. The message gives the cause and the cure."""


class WrongType(Refused, TypeError):
    """A refusal of an argument's type."""


class NoCalibration(Exception):
    """No neutral-data comparison can be given, though a Bayes factor may. The message says why."""


class NotApplicable(Exception):
    """A criterion does not apply to the model. The message says why."""


class UnreliableWarning(UserWarning):
    """An estimate failed its checks and was withheld. The message gives the cause and the cure."""
