"""Joining the page's markup, style, scripts and content into one file."""

import base64
import hashlib
import html
import json
import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from string import Template

from ....utils.files import write_text
from ..result import ScanResult
from .content import content_of

FOLDER = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)


def write_page(path: Path, result: ScanResult) -> None:
    # Only `<` could end the script element that holds the content.
    content = json.dumps(content_of(result), separators=(",", ":")).replace("<", "\\u003c")
    style, script = _read("page.css"), _script()
    # The browser runs this style and this script alone, and refuses every request.
    policy = (
        f"default-src 'none'; style-src 'sha256-{_digest(style)}'; "
        f"script-src 'sha256-{_digest(script)}'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = Template(_read("page.html")).substitute(
        title=html.escape(result.title),
        policy=policy,
        style=style,
        script=script,
        content=content,
        digest=_digest(content),
    )
    write_text(path, page)


@cache
def _script() -> str:
    """All modules as one, each after those that it imports. So no two may define the same name."""
    modules = {file.name: file.read_text("utf-8") for file in sorted(FOLDER.glob("scripts/*.js"))}
    order = TopologicalSorter({name: _IMPORT.findall(text) for name, text in modules.items()})
    return "\n".join(_IMPORT.sub("", modules[name]) for name in order.static_order())


def _read(name: str) -> str:
    return (FOLDER / name).read_text("utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
