"""Object code kept on disk between processes. A damaged or missing cache costs only time."""

import contextlib
import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path

import llvmlite
import numpy as np

from thalweg.files import replacing
from thalweg.native import fingerprints
from thalweg.native.machine import processor

_DIGEST_BYTES = 32
_NO_FOLDER = (OSError, RuntimeError, KeyError)  # the last two, where the user has no home


def folder() -> Path:
    if chosen := os.environ.get("THALWEG_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("thalweg").expanduser()


def cached(name: str, source: bytes, build: Callable[[], bytes]) -> bytes:
    """The code of `name`, built anew for another `source`, compiler or processor."""
    with contextlib.suppress(*_NO_FOLDER):
        key = _key(source)
        stored = _path(name, key).read_bytes()
        if stored[:_DIGEST_BYTES] == _seal(key, code := stored[_DIGEST_BYTES:]):
            return code
    code = build()
    with contextlib.suppress(*_NO_FOLDER):
        # Building imports the rest of the compiler, which an upgrade may have replaced meanwhile.
        if fingerprints.back_end() == fingerprints.AS_IMPORTED:
            path = _path(name, key := _key(source))
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(path) as stream:
                stream.write(_seal(key, code) + code)
    return code


def _key(source: bytes) -> bytes:
    settings = {n: os.environ[n] for n in sorted(os.environ) if n.startswith("NUMBA_")}
    settings.pop("NUMBA_DISABLE_JIT", None)  # which `compiler` overrules
    versions = sys.version, np.__version__, llvmlite.__version__, _numba_version()
    made_by = f"{processor()} {versions} {settings}".encode(errors="replace")
    return hashlib.sha256(source + fingerprints.AS_IMPORTED + made_by).digest()


def _path(name: str, key: bytes) -> Path:
    return folder() / f"{name}-{key.hex()[:24]}.o"


def _seal(key: bytes, code: bytes) -> bytes:
    return hashlib.sha256(key + code).digest()


def _numba_version() -> str:
    """Importing Numba, or even `importlib.metadata`, takes longer than most runs."""
    if "numba" in sys.modules:
        return str(sys.modules["numba"].__version__)
    spec = importlib.util.find_spec("numba")
    site = Path(spec.origin).parents[1] if spec and spec.origin else Path()
    if len(found := list(site.glob("numba-[0-9]*.dist-info"))) == 1:
        return found[0].stem.removeprefix("numba-")
    return str(importlib.import_module("numba").__version__)
