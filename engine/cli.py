"""What the scripts share: flags from a dataclass, and one line for a user's mistake."""

import logging
import sys
from collections.abc import Callable
from typing import TypeVar

import tyro

from ..utils.errors import InputError

Options = TypeVar("Options")


def run(command: Callable[[Options], object], options: type[Options]) -> None:
    """Parse the command line into `options` and call `command` with them."""
    handler = logging.StreamHandler(sys.stdout)
    logging.getLogger("votelab").addHandler(handler)
    logging.getLogger("votelab").setLevel(logging.INFO)
    try:
        command(parse(options))
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parse(options: type[Options]) -> Options:
    return tyro.cli(options, use_underscores=True)
