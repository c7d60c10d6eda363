"""What the package raises on purpose."""


class Refused(ValueError):
    """The question cannot be answered as it was put. The message gives the cause and the cure."""


class WrongType(Refused, TypeError):
    """A refusal of an argument's type."""
