"""The two ways in which a caller can be wrong."""


class InputError(ValueError):
    """A file or an array that cannot be used. The message names the cause."""


class SettingsError(ValueError):
    """A setting that is invalid or does not fit the data, or a back end that cannot run here."""
