"""Every file under a path, through folders, links and zips. Nothing is unpacked."""

import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

MAX_ZIPPED_FILES = 200_000
MAX_ZIPPED_FILE_BYTES = 2**31
ZIP_ERRORS = (BadZipFile, zlib.error, NotImplementedError)


@dataclass(frozen=True)
class InputFile:
    """A file on disk, or the member with the index `member` in a zip.

    Attributes:
        path: what messages call it. For a member, that is the zip's path followed by the member's name.
        on_disk: the file itself, or its zip.
    """

    path: Path
    on_disk: Path
    member: int | None = None

    @property
    def folder(self) -> Path:
        """The folder or zip that holds it."""
        return self.path.parent if self.member is None else self.on_disk

    def open(self) -> IO[bytes]:
        if self.member is None:
            return self.path.open("rb")
        archive = _zip(self.on_disk)
        return archive.open(archive.infolist()[self.member])


@dataclass(frozen=True)
class Unopened:
    """A folder, link or zip behind which a scan could lie.

    Attributes:
        link: the name of a broken link. `path` is then its folder, since a loop cannot be resolved.
    """

    path: Path
    problem: str
    link: str = ""


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise on a looping link."""
    return Path(os.path.realpath(path))


def files_under(path: Path) -> Iterator[InputFile | Unopened]:
    """In name order, each linked folder once, and without hidden files such as macOS's `._` copies."""
    yield from _walk(path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path, set())


def _walk(path: Path, seen: set[Path]) -> Iterator[InputFile | Unopened]:
    try:
        if path.is_file():
            yield from _members(path) if path.suffix.lower() == ".zip" else [InputFile(path, path)]
        elif path.is_dir():
            if real(path) not in seen:
                seen |= {real(path), *(() if seen else real(path).parents)}  # a link upwards is a loop too
                for entry in sorted(path.iterdir(), key=lambda entry: entry.name):
                    yield from () if entry.name.startswith(".") else _walk(entry, seen)
        elif path.is_symlink():
            yield Unopened(path.parent, f"{path} is a link that loops or leads nowhere. Mend or remove it.", path.name)
    except OSError as error:
        yield Unopened(path, f"{path} cannot be read: {error.strerror}. Check its permissions and its disk.")


def _members(path: Path) -> list[InputFile] | list[Unopened]:
    try:
        members = _zip(path).infolist()
    except (*ZIP_ERRORS, ValueError):
        return [Unopened(path, f"{path} is a truncated or damaged zip. Copy it again, or remove it.")]
    # Deflate and none. Other methods cannot be unpacked a little at a time.
    if any(one.flag_bits & 1 or one.compress_type not in (0, 8) for one in members):
        return [Unopened(path, f"{path} has a password or an unusual compression. Unpack it first.")]
    if len(members) > MAX_ZIPPED_FILES or any(one.file_size > MAX_ZIPPED_FILE_BYTES for one in members):
        return [Unopened(path, f"{path} holds over {MAX_ZIPPED_FILES:,} files, or one of over 2 GiB. Unpack it first.")]
    files = []
    for index, member in enumerate(members):
        parts = [part for part in PurePosixPath(member.filename.replace("\\", "/")).parts if part.strip("./")]
        if parts and not member.is_dir() and not any(part.startswith(".") for part in parts):
            files.append(InputFile(path.joinpath(*parts), path, index))
    return sorted(files, key=lambda file: file.path)


def _zip(path: Path) -> ZipFile:
    status = path.stat()
    return _open_zip(path.absolute(), status.st_mtime_ns, status.st_size, os.getpid())


@lru_cache(maxsize=2)
def _open_zip(path: Path, *_: int) -> ZipFile:
    """Listing a zip takes as long as reading many members. A changed zip, or a forked process, opens it anew."""
    return ZipFile(path)
