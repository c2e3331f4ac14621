"""The 3D page: one HTML file in which a scan's result is checked and corrected, with no network."""

from .document import write_page

__all__ = ["write_page"]
