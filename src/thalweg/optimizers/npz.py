"""NumPy's `.npz`, without the copies that `np.savez` and `np.load` make of every array.

Checksums are taken while another thread waits for the disk.
"""

import functools
import io
import itertools
import os
import struct
import threading
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from thalweg.optimizers.leaves import Array

_PIECE = 2**22  # bytes: less is not worth a flush of its own
_ALIGNMENT = 64  # a `.npy` header is a multiple of this, so the numbers are aligned if it is
_PREAMBLE, _LONGEST_HEADER = 12, 10_000  # the header's one line of text lies between these bytes
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the two fields that follow it


def write(stream: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """Flush early arrays to disk while later ones are written. The last flush is the caller's."""
    members: list[zipfile.ZipInfo] = []
    flushes: list[Future[None]] = []
    unflushed = 0
    with ThreadPoolExecutor(1) as packer, ThreadPoolExecutor(1) as flusher:
        for member, header, data in packer.map(_packed, arrays, arrays.values()):
            member.header_offset = stream.tell()
            members.append(member)
            stream.write(member.FileHeader(zip64=True) + header)
            for start in range(0, len(data), _PIECE):
                unflushed += stream.write(data[start : start + _PIECE])
                if unflushed >= _PIECE and (not flushes or flushes[-1].done()):
                    flushes.append(flusher.submit(os.fsync, stream.fileno()))
                    unflushed = 0
    for flush in flushes:
        flush.result()  # the system reports a failed write only once
    with zipfile.ZipFile(stream, "w") as archive:  # which ends by writing the directory
        archive.filelist += members


def _packed(name: str, array: Array) -> tuple[zipfile.ZipInfo, bytes, memoryview]:
    """An array's entry in the directory, and both parts of its `.npy` file."""
    layout = npy.header_data_from_array_1_0(array)
    npy.write_array_header_1_0(head := io.BytesIO(), layout)
    data = array.ravel("F" if layout["fortran_order"] else "C").view(np.uint8).data
    member, header = zipfile.ZipInfo(f"{name}.npy"), head.getvalue()
    member.file_size = member.compress_size = len(header) + len(data)
    member.CRC = zlib.crc32(data, zlib.crc32(header))
    return member, header, data


def read(stream: io.BufferedReader, names: Sequence[str]) -> list[Array]:
    """The arrays of these names. They lie in one block, which is quicker to get than many."""
    archive, lock = zipfile.ZipFile(stream), threading.Lock()
    members = [archive.getinfo(f"{name}.npy") for name in names]
    starts = [0, *itertools.accumulate(m.file_size + -m.file_size % _ALIGNMENT for m in members)]
    block = np.empty(starts[-1], np.uint8)

    def checked(member: zipfile.ZipInfo, start: int) -> memoryview:
        contents = block[start : start + member.file_size].data
        with lock:
            if member.compress_type == zipfile.ZIP_STORED:
                stream.seek(member.header_offset)
                stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
                size = stream.readinto(contents)
            else:
                contents[:] = archive.read(member)
                size = len(contents)
        if size != member.file_size or zlib.crc32(contents) != member.CRC:
            raise ValueError(f"{member.filename} fails its checksum")
        return contents

    with archive, ThreadPoolExecutor(2) as readers:
        return [_viewed(contents) for contents in readers.map(checked, members, starts)]


def _viewed(contents: memoryview) -> Array:
    """The array in a `.npy` file. `frombuffer` refuses Python objects, so nothing is unpickled."""
    front = bytes(contents[:_LONGEST_HEADER])
    end = front.index(b"\n", _PREAMBLE) + 1
    shape, fortran, dtype = _layout(front[:end])
    return np.frombuffer(contents[end:], dtype).reshape(shape, order="F" if fortran else "C")


@functools.lru_cache(maxsize=256)  # many arrays have the same header, and parsing one is slow
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first = npy.read_magic(stream := io.BytesIO(header)) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
