"""A depth camera in a room of boxes, and writers that save its frames as data sets do."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

# Each box's lowest and highest corner. The first is the room, which is seen from inside.
ROOM = np.array(
    [
        [(-3.0, -2.5, 0), (3.0, 2.5, 2.6)],
        [(-2.8, 0.5, 0), (-0.8, 2.1, 0.6)],
        [(0.4, -1.25, 0), (2.0, -0.35, 0.74)],
        [(2.3, 0.9, 0), (2.9, 2.1, 1.8)],
    ]
)


class Camera(NamedTuple):
    width: int
    height: int
    focal: float

    @property
    def intrinsics(self):
        return self.focal, self.focal, (self.width - 1) / 2, (self.height - 1) / 2

    @property
    def matrix(self):
        fx, fy, cx, cy = self.intrinsics
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def rays(self, pose):
        """(3, H, W) in the world, each as long as one metre of depth."""
        v, u = np.indices((self.height, self.width), np.float32)
        to_world = (pose[:3, :3] @ np.linalg.inv(self.matrix)).astype(np.float32)[..., None, None]
        return to_world[:, 0] * u + to_world[:, 1] * v + to_world[:, 2]

    def depth(self, pose, boxes=ROOM):
        """(H, W) float32 metres."""
        with np.errstate(divide="ignore"):
            inverse = 1 / self.rays(pose)
        corners = (boxes - pose[:3, 3]).astype(np.float32)[..., None, None]
        depth = np.maximum(*(corners[0] * inverse)).min(axis=0)
        for box in corners[1:]:
            low, high = box * inverse
            enters, leaves = np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)
            np.copyto(depth, enters, where=(enters > 0) & (enters < leaves) & (enters < depth))
        return depth

    def millimetres(self, pose):
        return np.rint(1000 * self.depth(pose)).astype(np.uint16)

    def color(self, pose):
        xyz = (self.rays(pose) * self.depth(pose)).transpose(1, 2, 0) + pose[:3, 3]
        return np.rint(255 * paint(xyz)).astype(np.uint8)


def paint(xyz):
    """The room's colour at (..., 3) points, from 0 to 1."""
    return 0.5 + 0.4 * np.sin(2 * xyz)


def pose_at(position, yaw, pitch=-25.0, roll=0.0):
    """A camera that looks along +y, turned left by `yaw` degrees and up by `pitch`."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("zxz", [roll, pitch - 90, yaw], degrees=True).as_matrix()
    pose[:3, 3] = position
    return pose


def look_around(count, **angles):
    turns = np.arange(count) / count * 2 * np.pi
    return [pose_at((np.cos(t) / 2, np.sin(t) / 2, 1.5), np.degrees(t), **angles) for t in turns]


def random_pose(rng):
    position = rng.uniform((-2, -2, 1.1), (2, 2, 1.8))
    return pose_at(position, rng.uniform(0, 360), rng.uniform(-50, 20), rng.normal(0, 3))


def spoil(depth, rng):
    """Millimetres with a Kinect's noise, flying pixels at edges, dropouts and speckle."""
    depth = depth.copy()
    is_edge = np.abs(np.diff(depth, axis=1)) > 0.3
    left, right = depth[:, :-1][is_edge], depth[:, 1:][is_edge]
    depth[:, 1:][is_edge] = left + rng.random(len(left)) * (right - left)
    depth += rng.standard_normal(depth.shape, np.float32) * (0.0012 + 0.0019 * (depth - 0.4) ** 2)
    speckle, dropouts = rng.integers(depth.size, size=(2, depth.size // 100))
    depth.flat[speckle], depth.flat[dropouts] = rng.uniform(0.4, 8, len(speckle)), 0
    return np.rint(1000 * depth.clip(min=0)).astype(np.uint16)


def distance_to_surfaces(xyz, boxes=ROOM):
    beyond = np.abs(xyz[:, None] - boxes.mean(axis=1)) - np.ptp(boxes, axis=1) / 2  # (N, B, 3)
    signed = np.linalg.norm(beyond.clip(min=0), axis=2) + beyond.max(axis=2).clip(max=0)
    return np.abs(signed).min(axis=1)


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1, quality=95)


def save_matrix(path, matrix):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, matrix, fmt="%.7f")


def write_7_scenes(folder, camera, poses, world=np.eye(4)):
    """`world` leads from the room's frame to that of the saved poses."""
    save_matrix(folder / "camera-intrinsics.txt", camera.matrix)
    for index, pose in enumerate(poses):
        depth = camera.millimetres(pose)
        depth[:, :3] = 65535
        save_image(folder / f"frame-{index:06}.depth.png", depth)
        save_image(folder / f"frame-{index:06}.color.png", camera.color(pose))
        save_matrix(folder / f"frame-{index:06}.pose.txt", world @ pose)
    return folder


def write_scannet(folder, camera, poses, world=np.eye(4)):
    """Its colour camera is larger and sees wider, and its numbers are not padded."""
    color_camera = Camera(2 * camera.width + 4, 2 * camera.height, 1.7 * camera.focal)
    for name, lens in (("depth", camera), ("color", color_camera)):
        matrix = np.eye(4)
        matrix[:3, :3] = lens.matrix
        save_matrix(folder / f"intrinsic/intrinsic_{name}.txt", matrix)
        save_matrix(folder / f"intrinsic/extrinsic_{name}.txt", np.eye(4))
    for index, pose in enumerate(poses):
        save_image(folder / f"depth/{3 * index}.png", camera.millimetres(pose))
        save_image(folder / f"color/{3 * index}.jpg", color_camera.color(pose))
        save_matrix(folder / f"pose/{3 * index}.txt", world @ pose)
    return folder


START = 1305031102.160407  # seconds


def write_tum(folder, camera, poses, world=np.eye(4)):
    """No pose is given at a frame's own time: it lies a quarter of the way between two."""
    save_matrix(folder / "calibration.txt", [camera.intrinsics])
    listings, rows = {"depth": [], "rgb": []}, []
    for time, pose in enumerate(poses):
        images = np.rint(5000 * camera.depth(pose)).astype(np.uint16), camera.color(pose)
        for (kind, listing), image, lag in zip(listings.items(), images, (0, 0.012), strict=True):
            stamp = f"{START + time + lag:.6f}"
            save_image(folder / kind / f"{stamp}.png", image)
            listing.append(f"{stamp} {kind}/{stamp}.png\n")
        for lag in (-0.025, 0.075):
            turn = Rotation.from_rotvec((0, 0, 2 * lag)) * Rotation.from_matrix(
                (world @ pose)[:3, :3]
            )
            rows.append([START + time + lag, *(world @ pose)[:3, 3] + 2 * lag, *turn.as_quat()])
    for kind, listing in listings.items():
        (folder / f"{kind}.txt").write_text("# timestamp filename\n" + "".join(listing))
    header = "ground truth trajectory\ntimestamp tx ty tz qx qy qz qw"
    np.savetxt(folder / "groundtruth.txt", rows, fmt="%.6f", header=header)
    (folder / "accelerometer.txt").write_text(f"{START} 0.1 9.8 0.2\n")
    return folder


LAYOUTS = {"7-Scenes": write_7_scenes, "ScanNet": write_scannet, "TUM": write_tum}
