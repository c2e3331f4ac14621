"""Folders of depth frames with a pose each, which are read as one scan."""

from .layouts import is_camera_file, is_sequence, sequence_files
from .reader import read_sequence

__all__ = ["is_camera_file", "is_sequence", "read_sequence", "sequence_files"]
