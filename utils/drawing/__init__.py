"""Pictures of a scan and its boxes. They are files, so no display is needed."""

import io
import warnings
from typing import TYPE_CHECKING

from PIL import Image

from .lettering import fonts
from .outlines import Outline
from .points import ceiling_cut, thinned
from .sheet import draw_scene
from .views import draw_storeys

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Outline", "ceiling_cut", "draw_scene", "draw_storeys", "fonts", "png", "thinned"]

# For the lines of a chart. A class's colour comes from `class_colors`.
PALETTE = (
    *("d62839", "1d6fd8", "1a9c48", "f07c00", "8a3ffc", "009fb0", "e0309a"),
    *("8c5a2b", "7d9100", "1b2f8f", "c49a00", "0b5d4b", "7a1745", "ef6f6c"),
)


def png(picture: "Image.Image | Figure") -> bytes:
    """A letter that no installed font has is drawn as a box, without a warning."""
    file = io.BytesIO()
    if isinstance(picture, Image.Image):
        picture.save(file, format="png", compress_level=1)
        return file.getvalue()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        picture.savefig(file, format="png")
    return file.getvalue()
