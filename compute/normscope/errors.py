"""The errors that callers are meant to catch."""


class InputError(ValueError):
    """A file or an array that cannot be used. The message names the cause."""


class UnknownKindError(InputError):
    """A file does not say what it holds, though the user may know its type and its shape.

    Attributes:
        advice: What to give, for the callers that take a type and a shape.
    """

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.advice = advice


class SettingsError(ValueError):
    """A setting that is invalid or does not fit the data, or a back end that cannot run here."""


class DeviceError(SettingsError):
    """The GPU ran out of memory, or its driver reported an error."""
