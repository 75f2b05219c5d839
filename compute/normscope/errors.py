"""The errors that callers are meant to catch."""


class InputError(ValueError):
    """A file or an array that cannot be used. The message names the cause.

    Example:
        >>> ns.normalize([])  # doctest: +IGNORE_EXCEPTION_DETAIL
        Traceback (most recent call last):
        InputError: the tensor is empty
    """


class UnknownKindError(InputError):
    """A file does not say what it holds, though the user may know its type and its shape.

    Attributes:
        advice: What to give, for the callers that take a type and a shape.
    """

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.advice = advice


class SettingsError(ValueError):
    """A setting that is invalid or does not fit the data, or a back end that cannot run here.

    Example:
        >>> ns.Normalization(eps=-1)
        Traceback (most recent call last):
        normscope.errors.SettingsError: eps: must be at least 0, not -1.0
    """


class DeviceError(SettingsError):
    """The GPU ran out of memory, or its driver reported an error."""
