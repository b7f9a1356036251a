"""Versioned zip archives of JSON and arrays: the container of models and checkpoints."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import zstandard

from active_il.errors import InputError, check_memory

MANIFEST = "active_il.json"
MAX_MANIFEST_BYTES = 64 * 2**20

Source = str | os.PathLike[str] | IO[bytes]


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Readers see the old file or the whole new one, even after a crash or on a full disk."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_format(header: Any, kind: str, version: int, name: object) -> int:
    """The file's version. Refuses a file of another kind, or one from a later release."""
    found = header.get("format") if isinstance(header, dict) else None
    if found != kind:
        raise InputError(f"{name} is not an active_il {kind} file (its format is {found!r})")
    if header.get("version") not in range(1, version + 1):
        raise InputError(
            f"{name} has {kind} format version {header.get('version')!r} and this release reads "
            f"up to version {version}; upgrade active_il"
        )
    return int(header["version"])


def write_archive(target: Source, kind: str, version: int, state: Mapping[str, Any]) -> None:
    """Store nested dicts and lists of JSON values and NumPy arrays.

    As in SB3, a path with no suffix gets `.zip`, and missing folders are made.
    """
    if isinstance(target, str | os.PathLike):
        path = Path(target if Path(target).suffix else f"{target}.zip").expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            return write_archive(file, kind, version, state)

    with zipfile.ZipFile(target, "w") as archive:

        def store(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if not isinstance(value, np.ndarray) or value.dtype.hasobject:
                raise TypeError(f"cannot store a {type(value).__name__} without pickling it")
            member = f"{len(archive.filelist)}.zst"
            with (
                archive.open(member, "w", force_zip64=True) as raw,
                zstandard.ZstdCompressor(level=1).stream_writer(raw) as stream,
            ):
                stream.write(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            return {"__array__": member, "dtype": value.dtype.str, "shape": value.shape}

        manifest = json.dumps({**state, "format": kind, "version": version}, default=store)
        archive.writestr(MANIFEST, manifest, zipfile.ZIP_DEFLATED)


def read_archive(
    source: Source, kind: str, version: int, *, skip: tuple[str, ...] = ()
) -> dict[str, Any]:
    """What `write_archive` stored, less the top-level keys in `skip`, which are never unpacked."""
    if isinstance(source, str | os.PathLike):
        source = with_zip_suffix(source)
    try:
        with zipfile.ZipFile(source) as archive:
            if MANIFEST not in archive.namelist():
                raise InputError(f"{source} is not an active_il {kind} file: it has no {MANIFEST}")
            if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
                raise InputError(f"{source} is oversized: its {MANIFEST} is over 64 MB")
            state = json.loads(archive.read(MANIFEST))
            check_format(state, kind, version, source)
            return {key: _unpack(archive, value) for key, value in state.items() if key not in skip}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        zstandard.ZstdError,
        EOFError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{source} is truncated, damaged or not a {kind} file: {error}") from error


def with_zip_suffix(path: str | os.PathLike[str]) -> Path:
    """The file that `path` means: SB3 lets users leave `.zip` out."""
    path = Path(path).expanduser()
    longer = Path(f"{path}.zip")
    return longer if not path.is_file() and longer.is_file() else path


def _unpack(archive: zipfile.ZipFile, value: Any) -> Any:
    if isinstance(value, list):
        return [_unpack(archive, item) for item in value]
    if not isinstance(value, dict):
        return value
    if "__array__" not in value:
        return {key: _unpack(archive, item) for key, item in value.items()}
    dtype = np.dtype(value["dtype"])
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds an array of {dtype}")
    size = math.prod(value["shape"]) * dtype.itemsize
    check_memory(f"an array in {archive.filename}", size, "the file is oversized for this machine")
    data = np.empty(size, np.uint8)
    with zstandard.ZstdDecompressor().stream_reader(archive.open(value["__array__"])) as stream:
        if size and (stream.readinto(data.data) != size or stream.read(1)):
            raise ValueError("an array has the wrong length")
    return data.view(dtype).reshape(value["shape"])
