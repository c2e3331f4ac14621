"""Files that are too large or damaged are refused early, and for the true cause."""

import errno
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from scan_rooms import WRITERS, make_room, write_ply

from votelab.scenes.scans import ScanOptions, load_scan, read_points
from votelab.utils.errors import InputError

XYZ, RGB = make_room(density=3)


def save(folder, name):
    library, write = WRITERS[name]
    pytest.importorskip(library)
    write(folder / name, XYZ, RGB)
    return folder / name


def assert_refused_early(path, cause):
    with suppress(InputError):
        read_points(path)  # so that importing the reader's library is not traced
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_points(path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_keeps_to_the_limit(tmp_path, name):
    path = save(tmp_path, name)
    assert len(read_points(path, ScanOptions(max_points=len(XYZ))).xyz) == len(XYZ)
    with pytest.raises(InputError, match=r"too large.* --max_points"):
        read_points(path, ScanOptions(max_points=len(XYZ) - 1))


def test_an_array_keeps_to_the_limit():
    with pytest.raises(InputError, match="limit is 50,000,000"):
        load_scan(np.broadcast_to(np.uint8(0), (10**8, 3)))


@pytest.mark.parametrize("text", [False, True])
def test_a_ply_header_cannot_claim_more_than_its_file_holds(tmp_path, text):
    write_ply(path := tmp_path / "a.ply", XYZ, faces=[(0, 1, 2)], text=text)
    path.write_bytes(path.read_bytes().replace(b"face 1", b"face 500000000"))
    assert_refused_early(path, "its header calls for")


@pytest.mark.parametrize(("name", "cause"), [("room.las", "calls for"), ("room.laz", "too large")])
def test_a_las_header_cannot_claim_more_than_its_file_holds(tmp_path, name, cause):
    path = save(tmp_path, name)
    content = bytearray(path.read_bytes())
    struct.pack_into("<Q", content, 247, 10**8)  # LAS 1.4's count of points
    path.write_bytes(content)
    assert_refused_early(path, cause)


@pytest.mark.parametrize("table", ["records", "extended records", "chunks"])
def test_a_laz_file_cannot_claim_longer_tables_than_it_holds(tmp_path, table):
    path = save(tmp_path, "room.laz")
    content = bytearray(path.read_bytes())
    (chunks_at,) = struct.unpack_from("<Q", content, *struct.unpack_from("<I", content, 96))
    offset = {"records": 100, "extended records": 243, "chunks": chunks_at + 4}[table]
    struct.pack_into("<I", content, offset, 10**6)
    path.write_bytes(content)
    assert_refused_early(path, "calls for")


@pytest.mark.parametrize("shape", [(10**8, 3), (10**7, 1000), (9000, 9000)])
def test_an_archive_is_measured_before_it_is_unpacked(tmp_path, shape):
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("xyz.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    assert_refused_early(tmp_path / "a.npz", "too large")


@pytest.mark.parametrize("side", [9000, 20_000])
def test_an_image_is_measured_before_it_is_unpacked(tmp_path, side):
    Image.fromarray(np.ones((4, 4), np.uint16)).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    struct.pack_into(">II", content, 16, side, side)
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    path.write_bytes(content)
    assert_refused_early(path, "too large")


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "is too large for the free memory"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "is too large for the free memory"),
        (OSError(errno.EIO, "Input/output error"), "cannot be read: Input/output error"),
    ],
)
def test_a_sound_file_is_not_called_damaged(tmp_path, monkeypatch, error, cause):
    def fail(*_):
        raise error

    path = save(tmp_path, "binary.ply")
    monkeypatch.setattr(np, "memmap", fail)
    with pytest.raises(InputError, match=f"binary.ply {cause}"):
        read_points(path)


def test_a_fault_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("votelab.scenes.scans.formats.ply.from_fields", None)
    with pytest.raises(TypeError):
        read_points(save(tmp_path, "binary.ply"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # any bytes may be read as floats
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_with_wrong_bytes_is_read_or_refused_in_one_line(tmp_path, name):
    path, rng = save(tmp_path, name), np.random.default_rng(0)
    sound = np.fromfile(path, np.uint8)
    for _ in range(15):
        content = sound.copy()
        content[rng.integers(rng.choice([400, len(sound)]), size=2)] = rng.choice(list(b"09 -x\n"))
        content.tofile(path)
        try:
            assert read_points(path).xyz.shape[1] == 3
        except InputError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
