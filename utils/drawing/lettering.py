"""Users' text in pictures, in whichever installed font has its letters."""

from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from ..colors import Color

# Matplotlib's own font has no Chinese, Japanese or Korean. These come with the common systems.
CJK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Arial Unicode MS"),
    *("Hiragino Sans", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
INK, WHITE = Color(28, 33, 40), Color(255, 255, 255)
LONGEST_NAME = 32  # letters

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def shortened(name: str, most: int = LONGEST_NAME) -> str:
    """The end stays, since it often tells similar names apart."""
    return name if len(name) <= most else f"{name[: most - 11]}...{name[-8:]}"


@lru_cache(maxsize=256)
def lettered(text: str, size: int, paper: Color = WHITE, padding: int = 0) -> Image.Image:
    """One line, in white on a dark `paper` and in black on a light one. Do not draw on it."""
    text = " ".join(text.encode(errors="replace").decode().split())  # file names need not be UTF-8
    font, height = _font_for(text, size), round(1.35 * size)
    line = Image.new("RGB", (round(font.getlength(text)) + 2 * padding + 1, height), paper)
    is_light = 0.3 * paper.red + 0.59 * paper.green + 0.11 * paper.blue > 135
    ImageDraw.Draw(line).text((padding, size), text, INK if is_light else WHITE, font, "ls")
    return line


@cache
def fonts() -> list[str]:
    """The families for users' text. Each letter comes from the first that has it."""
    from matplotlib.font_manager import get_font_names

    return ["DejaVu Sans", *sorted(set(CJK_FONTS) & set(get_font_names()))]


def _font_for(text: str, size: int) -> Font:
    """The font that has most of its letters. Only Matplotlib, slow to import, can find others."""
    if text.isascii():
        return _font(None, size)
    from matplotlib.font_manager import FontProperties, findfont, get_font

    files = [findfont(FontProperties(family=[family])) for family in fonts()]
    best = max(
        files, key=lambda file: sum(bool(get_font(file).get_char_index(ord(c))) for c in text)
    )
    return _font(best, size)


@cache
def _font(file: str | None, size: int) -> Font:
    return ImageFont.load_default(size) if file is None else ImageFont.truetype(file, size)
