"""A small furnished room, and writers that save it as other programs do."""

import numpy as np


def box_faces(center, size, rng, density):
    """Points on the top and the four sides of an axis-aligned box."""
    faces = []
    for axis, sign in ((2, 1), (0, 1), (0, -1), (1, 1), (1, -1)):
        count = int(density * np.prod(size) / size[axis])
        points = rng.uniform(-0.5, 0.5, (count, 3))
        points[:, axis] = sign / 2
        faces.append(center + points * size)
    return np.concatenate(faces)


def make_room(density=120, seed=0):
    """(N, 3) float32 points of a 6 x 5 x 2.6 m room with no ceiling, and uint8 colours."""
    rng = np.random.default_rng(seed)
    shell = box_faces(np.zeros(3), np.array([6, 5, 2.6]), rng, density) * (1, 1, -1) + (0, 0, 1.3)
    furniture = [
        ((-1.8, 1.3, 0.3), (2.0, 1.6, 0.6)),
        ((1.2, -0.8, 0.37), (1.6, 0.9, 0.74)),
        ((2.6, 1.5, 0.9), (0.6, 1.2, 1.8)),
        ((0.0, -1.0, 0.22), (0.5, 0.5, 0.44)),
    ]
    parts = [box_faces(np.array(at), np.array(size), rng, density) for at, size in furniture]
    xyz = rng.permutation(np.concatenate([shell, *parts]))
    xyz += rng.normal(0, 0.004, xyz.shape)
    return xyz.astype(np.float32), rng.integers(0, 256, xyz.shape, np.uint8)


def write_ply(path, xyz, rgb=None, *, faces=None, extra=(), **style):
    from plyfile import PlyData, PlyElement

    columns = dict(zip("xyz", xyz.T, strict=True)) | dict(extra)
    if rgb is not None:
        columns |= dict(zip(("red", "green", "blue"), rgb.T, strict=True))
    elements = [
        PlyElement.describe(np.rec.fromarrays(columns.values(), names=[*columns]), "vertex")
    ]
    if faces is not None:
        rows = np.array([(np.array(face, "i4"),) for face in faces], [("vertex_indices", "O")])
        elements.append(PlyElement.describe(rows, "face"))
    PlyData(elements, **style).write(path)


def write_pcd(path, xyz, rgb, encoding="binary"):
    from pypcd4 import Encoding, PointCloud

    red, green, blue = rgb.T.astype(np.uint32)
    # Without the constant field, the writer finds nothing to compress and saves plain binary.
    columns = [*xyz.T, red << 16 | green << 8 | blue, red * 0]
    types = [np.float32] * 3 + [np.uint32] * 2
    cloud = PointCloud.from_points(columns, ("x", "y", "z", "rgb", "label"), types)
    cloud.save(path, Encoding(encoding))
    with path.open("rb") as file:
        assert f"DATA {encoding}\n".encode() in file.read(500)


def write_las(path, xyz, rgb, wkt=None):
    import laspy

    header = laspy.LasHeader(point_format=7, version="1.4")
    header.scales, header.offsets = np.full(3, 1e-7), xyz[0].round().astype(float)
    if wkt:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T.astype(float)
    las.red, las.green, las.blue = rgb.T.astype(np.uint16) * 257
    las.write(path)


def write_e57(path, xyz, rgb, shift=(0.0, 0.0, 0.0)):
    """Two stations. The second is turned a quarter about z and stands at `shift`."""
    from pye57 import E57

    half = len(xyz) // 2
    local = (xyz[half:] - shift) @ np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    stations = [
        (xyz[:half], rgb[:half], (1, 0, 0, 0), (0, 0, 0)),
        (local, rgb[half:], (0.5**0.5, 0, 0, 0.5**0.5), shift),
    ]
    names = ("cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue")
    with E57(str(path), mode="w") as file:
        for points, colors, rotation, translation in stations:
            file.write_scan_raw(
                dict(zip(names, [*points.T.astype(float), *colors.T], strict=True)),
                rotation=np.array(rotation, float),
                translation=np.array(translation, float),
            )


def write_glb(path, xyz, rgb):
    import trimesh

    trimesh.PointCloud(xyz[:, [0, 2, 1]] * (1, 1, -1), rgb).export(path)


def write_text(path, *columns, **style):
    np.savetxt(path, np.column_stack(columns), fmt="%.9g", comments="", **style)


def write_obj(path, xyz, rgb):
    np.savetxt(path, np.c_[xyz, rgb / 255], fmt="v" + " %.9g" * 6)


# By file name: the library that is needed, and how to save points and colours.
WRITERS = {
    "binary.ply": ("plyfile", write_ply),
    "ascii.ply": ("plyfile", lambda *room: write_ply(*room, text=True)),
    "big_endian.PLY": ("plyfile", lambda *room: write_ply(*room, byte_order=">")),
    "doubles.ply": ("plyfile", lambda p, xyz, rgb: write_ply(p, xyz.astype(float), rgb / 255)),
    "binary.pcd": ("pypcd4", write_pcd),
    "ascii.pcd": ("pypcd4", lambda *room: write_pcd(*room, "ascii")),
    "compressed.pcd": ("pypcd4", lambda *room: write_pcd(*room, "binary_compressed")),
    "room.las": ("laspy", write_las),
    "room.laz": ("lazrs", write_las),
    "room.e57": ("pye57", lambda *room: write_e57(*room, shift=(1.0, -2.0, 0.5))),
    "room.obj": ("trimesh", write_obj),
    "room.glb": ("trimesh", write_glb),
    "room.xyz": ("numpy", write_text),
    "room.asc": ("numpy", lambda *room: write_text(*room, header="//X Y Z R G B")),
    "room.txt": ("numpy", lambda *room: write_text(*room, delimiter="\t")),
    "room.csv": ("numpy", lambda *room: write_text(*room, delimiter=",", header="x,y,z,r,g,b")),
    "room.pts": (
        "numpy",
        lambda p, xyz, rgb: write_text(p, xyz, 255 - rgb[:, 0], rgb, header=str(len(xyz))),
    ),
    "room.npy": ("numpy", lambda p, xyz, rgb: np.save(p, np.c_[xyz, rgb])),
    "room.npz": ("numpy", lambda p, xyz, rgb: np.savez(p, xyz=xyz, rgb=rgb, label=rgb[:, 0])),
    "room.bin": ("numpy", lambda p, xyz, rgb: np.c_[xyz, rgb].astype("<f4").tofile(p)),
}
