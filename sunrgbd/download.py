"""Reading the official SUN RGB-D download, with no MATLAB."""

import logging
import re
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np

from ..scenes.preparation import Job, Plan, PlanOptions, file_stamp
from ..scenes.prepared import Index, Versions, colors_of_bytes
from ..scenes.scene import Split
from ..scenes.source import required_folder
from ..utils.errors import InputError
from . import trainval
from .archive import Archive
from .benchmark import CLASSES, MEAN_SIZES, OFFICIAL_COUNTS, frame_name, split_of
from .frame import Label, camera_to_upright, choose_points, labelled, upright_points

logger = logging.getLogger(__name__)

V1_LABELS = "SUNRGBDtoolbox/Metadata/SUNRGBDMeta.mat"
V2_LABELS = "SUNRGBDMeta3DBB_v2.mat"
SPLIT_LISTS = "SUNRGBDtoolbox/traintestSUNRGBD/allsplit.mat"
# The MATLAB export behind other programs' folders drops some of the labels in these files. Scores
# on the two are not comparable, so the versions have names of their own.
V1, V2 = "v1-full", "v2-full"

Struct = dict[str, Any]


def plan(options: PlanOptions) -> Plan:
    """Every frame in --source: the download, or a `sunrgbd_trainval/` that MATLAB made of it."""
    source = required_folder(options.source, "sunrgbd", "source", "its download")
    downloads = (Archive(place, "SUNRGBD") for place in (source, source / "OFFICIAL_SUNRGBD"))
    exports = (source, source / "sunrgbd_trainval")
    if export := next(filter(trainval.is_export, exports), None):
        versions, jobs = trainval.jobs(export)
    elif frames := next(filter(Archive.exists, downloads), None):
        versions, jobs = _jobs(frames)
    else:
        raise InputError(
            f"{source} has neither SUNRGBD.zip, SUNRGBD/ nor sunrgbd_trainval/. Check --source."
        )
    logger.info(f"Labels: {' and '.join(versions)}")
    if moved := [job.name for job in jobs if job.split != split_of(job.name)]:
        logger.warning(
            f"{len(moved):,} frames, such as {moved[0]}, are not in the split that their "
            "number has in the official data."
        )
    index = Index(
        dataset="sunrgbd",
        classes=CLASSES,
        mean_sizes=MEAN_SIZES.tolist(),
        oriented=True,
        label_versions=[*versions],
    )
    return Plan(index, jobs, OFFICIAL_COUNTS)


def member_path(path: str) -> str:
    """A path on the authors' server, or on someone else's, as it is in SUNRGBD.zip."""
    return re.sub("/+", "/", "SUNRGBD/" + path.rpartition("SUNRGBD/")[2]).rstrip("/")


def _jobs(frames: Archive) -> tuple[list[str], list[Job]]:
    toolbox = Archive(frames.source, "SUNRGBDtoolbox")
    if not toolbox.exists():
        raise InputError(f"SUNRGBDtoolbox.zip has the labels and split. Put it in {frames.source}.")
    lists = _load_mat(toolbox.read(SPLIT_LISTS), SPLIT_LISTS, "alltrain", "alltest")
    splits: dict[str, Split] = {member_path(path): "train" for path in lists[0]}
    splits |= {member_path(path): "val" for path in lists[1]}

    tables = {V1: _load_mat(toolbox.read(V1_LABELS), V1_LABELS, "SUNRGBDMeta")[0]}
    if (v2_file := frames.source / V2_LABELS).exists():
        tables[V2] = _load_mat(v2_file.read_bytes(), V2_LABELS, "SUNRGBDMeta")[0]
    else:
        logger.info(f"For v2 labels as well, put {V2_LABELS} in {frames.source}.")
    folders = [[member_path(frame["sequenceName"]) for frame in table] for table in tables.values()]
    if folders[0] != folders[-1]:
        raise InputError(f"{V2_LABELS} and {V1_LABELS} list different frames. Download both again.")
    if unlisted := [folder for folder in folders[0] if folder not in splits]:
        raise InputError(f"{SPLIT_LISTS} lacks {unlisted[0]}. Download the toolbox again.")

    labels_stamp = f"{toolbox.stamp(V1_LABELS)} {file_stamp(v2_file)}"
    jobs = []
    for place, folder in enumerate(folders[0]):
        name = frame_name(place + 1)
        structs = {version: table[place] for version, table in tables.items()}
        stamp = " ".join([labels_stamp, *map(frames.stamp, _image_paths(structs[V1]))])
        jobs.append(Job(splits[folder], name, partial(_read_frame, frames, name, structs), stamp))
    return list(tables), jobs


def _read_frame(frames: Archive, name: str, structs: dict[str, Struct]) -> Versions:
    frame = structs[V1]
    depth_path, color_path = _image_paths(frame)
    depth, rgb = _read_image(frames, depth_path), _read_image(frames, color_path, "RGB")
    if depth.dtype != np.uint16 or depth.shape != rgb.shape[:2]:
        raise InputError(f"{depth_path} is not 16-bit depth of the size of its colour image.")

    # Drawn before the geometry, which then runs on a fifth of the pixels.
    measured = np.flatnonzero(depth)
    rows, columns = np.divmod(measured[choose_points(name, len(measured))], depth.shape[1])
    camera, tilt = (np.asarray(frame[key], np.float64) for key in ("K", "Rtilt"))
    xyz = upright_points(depth[rows, columns], rows, columns, camera, tilt)
    labels = {
        version: [
            Label(str(box["classname"]), box["centroid"], box["coeffs"], box["orientation"])
            for box in _as_list(struct["groundtruth3DBB"])
        ]
        for version, struct in structs.items()
    }
    return labelled(name, xyz, colors_of_bytes(rgb[rows, columns]), labels, camera_to_upright(tilt))


def _image_paths(frame: Struct) -> tuple[str, str]:
    return member_path(frame["depthpath"]), member_path(frame["rgbpath"])


def _read_image(frames: Archive, member: str, mode: str | None = None) -> np.ndarray:
    from PIL import Image

    content = frames.read(member)
    try:
        image = Image.open(BytesIO(content))
        return np.asarray(image.convert(mode) if mode else image)
    except (OSError, SyntaxError):  # Pillow's error for a broken PNG chunk
        raise InputError(f"{member} is cut short or damaged. Download it again.") from None


def _load_mat(content: bytes, what: str, *variables: str) -> list[list[Any]]:
    from scipy.io import loadmat

    try:
        loaded = loadmat(BytesIO(content), variable_names=variables, simplify_cells=True)
        return [_as_list(loaded[variable]) for variable in variables]
    except Exception as error:  # SciPy raises all kinds of error on a damaged file.
        raise InputError(f"{what} cannot be read ({error!r}). Download it again.") from None


def _as_list(value: Any) -> list[Any]:
    """SciPy gives a MATLAB array of one element as that element."""
    return [value] if isinstance(value, dict | str) else list(value)
