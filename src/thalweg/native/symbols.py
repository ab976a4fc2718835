"""The names that object code needs from outside. LLVM's linker leaves one that it lacks at zero."""

import struct
from collections.abc import Iterator

_ELF, _ELF_SYMBOLS = b"\x7fELF", 2  # the format on Linux, and for a JIT on Windows
_MACH_SYMBOLS, _MACH_UNDEFINED = 2, 1


def undefined(code: bytes) -> list[str]:
    """As C spells them, from little-endian 64-bit ELF or Mach-O."""
    if code.startswith(_ELF):
        return [_name(code, at) for at in _in_elf(code)]
    return [_name(code, at).removeprefix("_") for at in _in_mach(code)]


def _name(code: bytes, at: int) -> str:
    return code[at : code.index(0, at)].decode()


def _in_elf(code: bytes) -> Iterator[int]:
    start, size, count = struct.unpack_from("<40xQ10xHH", code)
    sections = [struct.unpack_from("<4xI16xQQI", code, start + size * i) for i in range(count)]
    for kind, offset, length, strings in sections:
        if kind == _ELF_SYMBOLS:
            for name, section in struct.iter_unpack("<I2xH16x", code[offset : offset + length]):
                if name and not section:
                    yield sections[strings][1] + name


def _in_mach(code: bytes) -> Iterator[int]:
    (count,), at = struct.unpack_from("<16xI", code), 32
    for _ in range(count):
        command, size = struct.unpack_from("<II", code, at)
        if command == _MACH_SYMBOLS:
            offset, symbols, strings = struct.unpack_from("<8xIII", code, at)
            for name, kind in struct.iter_unpack("<IB11x", code[offset : offset + 16 * symbols]):
                if kind == _MACH_UNDEFINED:
                    yield strings + name
        at += size
