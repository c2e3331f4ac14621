"""What trimesh leaves out of reading a GLB file."""

import io
import json
import struct
from pathlib import Path
from typing import BinaryIO

from ....utils.errors import InputError
from ..options import ScanOptions
from .checks import DamagedFileError, check_count, check_size

HEADER = struct.Struct("<4sIII4s")  # magic, version, file size, then the JSON's size and type
# The integer that stands for 1 in a normalized accessor, by its componentType.
FULL_SCALE = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}


def prepare_glb(file: BinaryIO, options: ScanOptions) -> BinaryIO:
    """The file, checked, and ready for trimesh.

    trimesh takes the normalized positions of KHR_mesh_quantization as plain integers. Such a mesh
    is moved into a child node that scales it down.
    """
    magic, version, size, json_size, kind = HEADER.unpack(file.read(HEADER.size))
    if magic != b"glTF":
        raise DamagedFileError("no header")
    check_size(Path(file.name), HEADER.size + json_size)
    document = json.loads(file.read(json_size))
    if any("meshopt" in name for name in document.get("extensionsRequired", ())):
        raise InputError("its geometry is compressed. Export it without meshopt.")

    nodes, count = document.get("nodes", []), 0
    children: list[dict] = []
    for node in (node for node in nodes if "mesh" in node):
        attributes = [part["attributes"] for part in document["meshes"][node["mesh"]]["primitives"]]
        positions = [document["accessors"][a["POSITION"]] for a in attributes if "POSITION" in a]
        count += sum(accessor["count"] for accessor in positions)
        scales = {FULL_SCALE[a["componentType"]] if a.get("normalized") else 1 for a in positions}
        if len(scales) > 1:
            raise InputError("a mesh mixes quantizations. Export it without quantization.")
        if scales - {1}:
            node.setdefault("children", []).append(len(nodes) + len(children))
            children.append({"mesh": node.pop("mesh"), "scale": [1 / scales.pop()] * 3})
    check_count(count, options)
    if not children:
        file.seek(0)
        return file
    text = json.dumps(document | {"nodes": nodes + children}).encode()
    text += b" " * (-len(text) % 4)
    header = HEADER.pack(magic, version, size - json_size + len(text), len(text), kind)
    return io.BytesIO(header + text + file.read())
