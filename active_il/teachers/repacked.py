"""Checkpoints as people pass them on: unzipped, zipped again, or inside a zipped folder."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from active_il.errors import InputError
from active_il.storage.archive import MANIFEST

MAX_UNPACKED_BYTES, MAX_MEMBERS = 4 * 2**30, 10_000
_MODEL_PART = re.compile(rf"data|policy\.pth|{re.escape(MANIFEST)}|\d+\.zst")
_BESIDE = re.compile(r"[^.].*\.zip|([^.].*)?normalize.*\.pkl|config\.yml|config\.toml")
_UNPACKED: dict[object, Path] = {}


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Whatever goes wrong in reading it becomes one message."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{path} is truncated or is not a checkpoint: it is no zip file. Copy or download it "
            "again (a Git LFS pointer needs `git lfs pull`)"
        ) from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    with archive:
        if any(item.flag_bits & 1 for item in archive.filelist):
            raise InputError(f"{path} has a password; unzip it and name the folder")
        try:
            yield archive
        except NotImplementedError as error:
            raise InputError(
                f"{path} uses a compression that Python cannot read; unzip it and name the folder"
            ) from error
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
            raise InputError(f"{path} is truncated or damaged: {error}") from error


def is_unzipped(folder: Path) -> bool:
    return (folder / "policy.pth").is_file() or (folder / MANIFEST).is_file()


def zip_again(folder: Path) -> Path:
    """A temporary zip of an unzipped checkpoint, under the folder's name."""
    file = Path(mkdtemp(dir=_scratch().name)) / f"{folder.resolve().name}.zip"
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for part in sorted(folder.iterdir()):
            if _MODEL_PART.fullmatch(part.name):
                archive.write(part, part.name)
    return file


def unpack(file: Path) -> Path | None:
    """A temporary folder with what a zip wraps, or None if it is no more than a checkpoint."""
    with open_zip(file) as archive:
        members = []
        for item in archive.filelist:
            item.filename = item.filename.replace("\\", "/")  # as PowerShell writes them
            name = item.filename.rpartition("/")[2]
            if _MODEL_PART.fullmatch(name) or _BESIDE.fullmatch(name):
                members.append(item)
        if all(_MODEL_PART.fullmatch(item.filename) for item in members):
            return None
        if len(members) > MAX_MEMBERS or sum(m.file_size for m in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"{file} is oversized: it unpacks to over 4 GB or 10,000 files")
        # A sweep loads its teacher for every run, and each copy would stay until the end.
        content = tuple((item.filename, item.CRC, item.file_size) for item in members)
        if (folder := _UNPACKED.get(content)) is None:
            folder = Path(mkdtemp(dir=_scratch().name)) / file.stem
            archive.extractall(folder, members)
            _UNPACKED[content] = folder
    return folder


@cache
def _scratch() -> TemporaryDirectory[str]:
    """Removed when the process ends."""
    return TemporaryDirectory(prefix="active_il-")
