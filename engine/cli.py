"""What the scripts share: flags from a dataclass, and one line for a user's mistake."""

import contextlib
import io
import logging
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypeVar, get_args, get_origin

import tyro
from tyro.constructors import (
    ConstructorRegistry,
    PrimitiveConstructorSpec,
    PrimitiveTypeInfo,
    StructConstructorSpec,
    StructFieldSpec,
    StructTypeInfo,
)

from ..utils.errors import InputError, is_out_of_memory
from ..utils.parts import Part
from ..utils.settings import refuse_unused

Options = TypeVar("Options")


def run(command: Callable[[Options], object], options: type[Options]) -> None:
    """Parse the command line into `options` and call `command` with them."""
    with reporting():
        parsed = parse(options)
        refuse_unused(parsed, given_flags(sys.argv[1:]))
        command(parsed)


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Print the log, and end with one line and a non-zero exit if the user has to act."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # it may not be able to spell a user's names
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("votelab"), logging.StreamHandler(sys.stdout)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # PyTorch may give the root logger a handler, which would repeat us
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(
            "error: Out of memory. Lower --batch_size or --num_point; in training, --accumulate 2 "
            "halves the memory for the same batch."
        )
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        log.removeHandler(handler)
        log.propagate = True


def parse(
    options: type[Options], flags: Sequence[str] | None = None, default: Options | None = None
) -> Options:
    """Nested dataclasses give flat flags, and a tuple is written with commas, as in VoteNet."""
    return _parse(options, args=flags, **({} if default is None else {"default": default}))


def parse_known(options: type[Options]) -> tuple[Options, list[str]]:
    """Also gives the flags that are not among the options."""
    return _parse(options, return_unknown_args=True)


def given_flags(words: Sequence[str]) -> dict[str, str]:
    """A first look at a command line: the flags that it sets, each with its value as text."""
    given = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--"):
            flag, equals, value = word.partition("=")
            given[flag_name(flag)] = value if equals or following.startswith("--") else following
    return given


def without_flags(words: Sequence[str], flags: Collection[str]) -> list[str]:
    """A command line less some flags and their values."""
    kept, keeping = [], True
    for word in words:
        if word.startswith("--"):
            keeping = flag_name(word.partition("=")[0]) not in flags
        if keeping:
            kept.append(word)
    return kept


def flag_name(flag: str) -> str:
    """The setting that a flag is for. --no_height is for height."""
    return flag.lstrip("-").replace("-", "_").removeprefix("no_")


def _parse(options: type, **settings: Any) -> Any:
    registry, complaint = ConstructorRegistry(), io.StringIO()
    registry.primitive_rule(_comma_separated)
    registry.struct_rule(_part)
    style = (tyro.conf.OmitArgPrefixes,)
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(
                options, use_underscores=True, registry=registry, config=style, **settings
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        raise InputError(_one_line(complaint.getvalue())) from None


def _comma_separated(info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec[Any] | None:
    if get_origin(info.type) is not tuple:
        return None
    kind = get_args(info.type)[0]
    return PrimitiveConstructorSpec(
        nargs=1,
        metavar=f"{kind.__name__.upper()},...",
        instance_from_str=lambda words: tuple(kind(w) for w in words[0].split(",") if w),
        is_instance=lambda value: isinstance(value, tuple),
        str_from_instance=lambda value: [",".join(map(str, value))],
    )


def _part(info: StructTypeInfo) -> StructConstructorSpec | None:
    """A part shows the flags of its class, which must have been chosen before the parsing."""
    part = info.default
    if not isinstance(part, Part):
        return None
    choices = f"{', '.join(part.choices)}, or MODULE:CLASS for your own."
    fields = [StructFieldSpec(part.flag, str, part.name, choices)]
    if part.config is not None:
        settings: Any = Annotated[type(part.config), tyro.conf.arg(name="")]  # shares our heading
        fields.append(StructFieldSpec("settings", settings, part.config))
    return StructConstructorSpec(
        lambda settings=None, **_: replace(part, config=settings), tuple(fields)
    )


def _one_line(panel: str) -> str:
    """The first section of the panel that tyro draws, in ASCII where the output is not UTF-8."""
    body = re.sub(r"\x1b\[[\d;]*m|[│╰]", "", panel).partition("\n")[2]
    section = next(filter(str.strip, re.split("[─-]{10,}", body)), "")
    # A dataclass's own refusal names its flag. Its place in the tree means nothing to a user.
    text = re.sub(r"^Error parsing \w[\w.]*: ", "", " ".join(section.split()))
    return f"{text.rstrip('.')}. See --help."
