"""The one exception that is the user's to mend."""


class InputError(ValueError):
    """A file, flag or array cannot be used. The message is one line: the cause and the way out."""
