"""The errors that are the user's to mend."""


class InputError(ValueError):
    """A file, flag or array cannot be used. The message is one line: the cause and the way out."""


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch raises a RuntimeError, which on a CPU only its words tell from the others."""
    signs = ("can't allocate memory", "not enough memory", "out of memory")
    in_torch = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return in_torch or isinstance(error, MemoryError)


def require_at_least(least: float, options: object, *flags: str) -> None:
    """Check attributes of `options` that are flags. None passes, and NaN does not."""
    for flag in flags:
        value = getattr(options, flag)
        if value is not None and not value >= least:
            raise InputError(f"--{flag} {value} is too small. Give {least} or more.")


def require_positive(options: object, *flags: str) -> None:
    for flag in flags:
        if not 0 < getattr(options, flag) < float("inf"):
            raise InputError(f"--{flag} {getattr(options, flag)} must be a positive number.")


def require_fractions(options: object, *flags: str) -> None:
    for flag in flags:
        if not 0 <= getattr(options, flag) <= 1:
            raise InputError(f"--{flag} {getattr(options, flag)} must be from 0 to 1.")
