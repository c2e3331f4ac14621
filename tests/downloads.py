"""Small imitations of the official downloads, with the quirks of the real ones."""

# mypy: allow-untyped-defs

import json
import zipfile
from io import BytesIO

import numpy as np
from PIL import Image
from scipy.io import savemat

# scene0000_00's.
ALIGNMENT = np.array([
    [0.945519, 0.325568, 0, -5.38439],
    [-0.325568, 0.945519, 0, -2.87178],
    [0, 0, 1, -0.06435],
    [0, 0, 0, 1],
])  # fmt: skip
LABEL_TABLE = (
    "id\traw_category\tcategory\tcount\tnyu40id\tnyu40class\tmpcat40\r\n"
    "1\twall\twall\t8277\t1\twall\twall\r\n"
    "2\tchair\tchair\t4646\t5\tchair\tchair\r\n"
    "2\tstack of chairs\tchair\t22\t5\t\t\r\n"
    "16\twindow\twindow\t1209\t9\twindow\r\n"
    "27\tmini fridge\trefrigerator\t87\t24\trefridgerator\tappliances\r\n"
)

# SUN RGB-D's first frame.
CAMERA = np.array([[529.5, 0, 365], [0, 529.5, 265], [0, 0, 1]])
TILT = np.array([
    [0.979589, 0.012593, -0.200614],
    [0.012593, 0.992231, 0.123772],
    [0.200614, -0.123772, 0.971820],
])  # fmt: skip
BED = (
    "bed",
    (1.047307, 4.168696, -0.246859),
    (0.943792, 1.151035, 0.984807),
    (-0.124529, -0.992216, 0),
)
BED_BOX = (1.047307, 4.168696, -0.246859, 2.302070, 1.887584, 1.969614, -1.695649)


def write_scannet_scan(source, name, aligned, segments, groups, colors=(255, 51, 0)):
    """`groups` are (label, segment ids). The mesh is stored unaligned, as in the download."""
    folder = source / "scans" / name
    folder.mkdir(parents=True)
    (source / "scannetv2-labels.combined.tsv").write_bytes(LABEL_TABLE.encode())

    back = np.linalg.inv(ALIGNMENT)
    vertices = np.zeros(len(aligned), [("xyz", "<f4", 3), ("rgba", "u1", 4)])
    vertices["xyz"], vertices["rgba"] = aligned @ back[:3, :3].T + back[:3, 3], 255
    vertices["rgba"][:, :3] = colors
    faces = np.zeros(2 * len(aligned), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"] = 3
    faces["corners"] = (np.arange(len(faces))[:, None] + (0, 1, 2)) % len(aligned)
    header = [
        *("ply", "format binary_little_endian 1.0", "comment VCGLIB generated"),
        f"element vertex {len(vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue", "alpha")),
        *(f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    mesh = "\n".join(header).encode() + vertices.tobytes() + faces.tobytes()
    (folder / f"{name}_vh_clean_2.ply").write_bytes(mesh)

    indices = {"params": {}, "sceneId": name, "segIndices": np.asarray(segments).tolist()}
    (folder / f"{name}_vh_clean_2.0.010000.segs.json").write_text(json.dumps(indices))
    objects = [
        {"id": number, "objectId": number, "segments": list(map(int, ids)), "label": label}
        for number, (label, ids) in enumerate(groups)
    ]
    (folder / f"{name}.aggregation.json").write_text(json.dumps({"segGroups": objects}))
    matrix = " ".join(f"{value:f}" for value in ALIGNMENT.ravel())
    (folder / f"{name}.txt").write_text(f"axisAlignment = {matrix} \nsceneType = Living room \n")
    return folder


def encoded(image, image_format):
    buffer = BytesIO()
    Image.fromarray(image).save(buffer, image_format)
    return buffer.getvalue()


def sunrgbd_files(frames):
    """The download's files by path. A frame is (split, depth PNG, JPEG, v1 objects, v2 objects)."""
    files, lists, v1, v2 = {}, {"train": [], "val": []}, [], []
    for number, (split, depth, color, *versions) in enumerate(frames):
        # Last components repeat, and many folders' names end in a slash.
        folder = f"SUNRGBD/kv{number}/data/frame"
        stated = folder + "/" * (number % 2)
        files |= {f"{folder}/depth/{number}_abs.png": depth, f"{folder}/image/{number}.jpg": color}
        lists[split].append(f"/data1/SUNRGBD/copy/{stated}")
        for table, objects in zip((v1, v2), versions, strict=True):
            boxes = [
                {"classname": name, "centroid": centroid, "coeffs": coeffs, "orientation": heading}
                for name, centroid, coeffs, heading in objects
            ]
            struct = {
                "sequenceName": stated,
                "Rtilt": TILT,
                "K": CAMERA,
                "depthpath": f"//n/fs/sun3d/data/{stated}/depth/{number}_abs.png",
                "rgbpath": f"/n/fs/sun3d/data/{stated}/image/{number}.jpg",
                "groundtruth3DBB": _struct_array(boxes) if boxes else np.zeros((0, 0)),
            }
            table.append(struct if table is v1 else dict(reversed(struct.items())))
    return files | {
        "SUNRGBDtoolbox/Metadata/SUNRGBDMeta.mat": _mat(SUNRGBDMeta=_struct_array(v1)),
        "SUNRGBDMeta3DBB_v2.mat": _mat(SUNRGBDMeta=_struct_array(v2)),
        "SUNRGBDtoolbox/traintestSUNRGBD/allsplit.mat": _mat(
            alltrain=np.array(lists["train"], object), alltest=np.array(lists["val"], object)
        ),
    }


def write_sunrgbd(source, files, *, zipped):
    source.mkdir(exist_ok=True)
    for old in source.glob("*.zip"):
        old.unlink()
    for member, content in files.items():
        if zipped and "/" in member:
            path = source / f"{member.split('/')[0]}.zip"
            with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(member, content)
        else:
            (source / member).parent.mkdir(parents=True, exist_ok=True)
            (source / member).write_bytes(content)
    return source


def _struct_array(structs):
    fields = [(key, object) for key in structs[0]]
    return np.array([[tuple(struct.values()) for struct in structs]], fields)


def _mat(**variables):
    buffer = BytesIO()
    savemat(buffer, variables, do_compression=True)
    return buffer.getvalue()


def write_scannet_rooms(source, names):
    """A download to train on: in each scan, a red chair stands on a grey floor."""
    rng = np.random.default_rng(0)
    for name in names:
        floor, chair = rng.random((3000, 3)) * (4, 4, 0), rng.random((1000, 3)) * (0.6, 0.6, 0.8)
        xyz, segments = np.vstack([floor, chair + np.array([2, 1, 0])]), [0] * 3000 + [1] * 1000
        colors = np.array([(128, 128, 128), (220, 30, 30)])[segments]
        write_scannet_scan(source, name, xyz, segments, [("chair", [1])], colors)
    return source


def write_sunrgbd_views(source, splits):
    """A download to train on: in each frame, a red bed stands before a grey wall."""
    millimetres = np.full((530, 730), 5500, np.uint16)
    colors = np.full((530, 730, 3), 128, np.uint8)
    millimetres[280:480, 400:600] = np.linspace(4800, 3400, 200)[:, None]
    colors[280:480, 400:600] = (220, 30, 30)
    images = encoded(millimetres << 3, "PNG"), encoded(colors, "JPEG")
    files = sunrgbd_files([(split, *images, [BED], [BED]) for split in splits])
    return write_sunrgbd(source, files, zipped=True)
