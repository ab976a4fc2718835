"""Object code kept on disk between processes. A damaged or read-only cache costs only time."""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from thalweg.files import replacing
from thalweg.native.machine import processor

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^ *from (thalweg[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_DIGEST_BYTES = 32


def folder() -> Path:
    if chosen := os.environ.get("THALWEG_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("thalweg")


def cached(name: str, module: str, build: Callable[[], bytes]) -> bytes:
    """The code of `name`, built anew when `module` or anything that it imports has changed."""
    key = hashlib.sha256(f"{name} {processor()} {sys.version}".encode())
    for source in _sources(module).values():
        key.update(source)
    path = folder() / f"{name}-{key.hexdigest()[:24]}.o"

    def seal(code: bytes) -> bytes:
        return hashlib.sha256(key.digest() + code).digest()

    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == seal(code := stored[_DIGEST_BYTES:]):
            return code
    code = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(seal(code) + code)
    return code


def _sources(module: str) -> dict[str, bytes]:
    """The text of a module and of every module of this package that it reaches."""
    found: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in found:
            path = _ROOT / f"{name.replace('.', '/')}.py"
            found[name] = path.read_bytes() if path.is_file() else b""
            for parent, names in _IMPORT.findall(found[name]):
                waiting.append(base := parent.decode())
                if (_ROOT / base.replace(".", "/")).is_dir():
                    waiting += [f"{base}.{child}" for child in re.findall(r"\w+", names.decode())]
    return found
