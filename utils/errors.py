"""The one exception that is the user's to mend."""


class InputError(ValueError):
    """A file, flag or array cannot be used. The message is one line: the cause and the way out."""


def require_at_least(least: float, options: object, *flags: str) -> None:
    """Check attributes of `options` that are flags. None passes, and NaN does not."""
    for flag in flags:
        value = getattr(options, flag)
        if value is not None and not value >= least:
            raise InputError(f"--{flag} {value} is too small. Give {least} or more.")


def require_fractions(options: object, *flags: str) -> None:
    for flag in flags:
        if not 0 <= getattr(options, flag) <= 1:
            raise InputError(f"--{flag} {getattr(options, flag)} must be from 0 to 1.")
