"""Files at fsspec URLs, whose credentials no name and no error shows."""

import errno
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self, TypeAlias

import pyarrow as pa
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from entroscale._core.atomic import PathLike
from entroscale.distributed import _secrets

StorageOptions: TypeAlias = Mapping[str, Any] | None

_ERROR_CODES: dict[type, int] = {
    FileNotFoundError: errno.ENOENT,
    PermissionError: errno.EACCES,
    NotImplementedError: errno.ENOTSUP,
}


@dataclass(frozen=True)
class Url:
    """A remote file or folder, with those methods of `Path` that the readers and writers use.

    It holds no connection, so that each worker's thread makes its own.

    Attributes:
        shown: Its name for messages.
        path: Its name in its file system.
        given: The URL that says which file system that is.
        options: That file system's arguments.
    """

    shown: str
    path: str = field(repr=False)
    given: str = field(repr=False)
    options: Mapping[str, Any] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.shown

    def __lt__(self, other: Self) -> bool:
        return self.path < other.path

    def __truediv__(self, name: str) -> Self:
        return replace(self, shown=f"{self.shown}/{name}", path=f"{self.path.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.shown.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Self:
        shown, path = self.shown.rpartition("/")[0], self.path.rpartition("/")[0]
        return replace(self, shown=shown, path=path)

    @property
    def parents(self) -> list[Self]:
        return [self.parent, *self.parent.parents] if self.parent.path else []

    def relative_to(self, folder: Self) -> PurePosixPath:
        return PurePosixPath(self.path).relative_to(folder.path)

    def is_within(self, other: Self) -> bool:
        """Tell whether this is `other` or lies in it. Shown names cannot: they leave parts out."""
        if not f"{self.path}/".startswith(f"{other.path.rstrip('/')}/"):
            return False
        with self.reached() as ours, other.reached() as theirs:
            return type(ours) is type(theirs) and ours.storage_options == theirs.storage_options

    def resolve(self) -> Self:
        return self

    def stat(self) -> Mapping[str, Any]:
        with self.reached() as system:
            return dict(system.info(self.path))

    def exists(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.stat())
        return False

    def is_dir(self) -> bool:
        return bool(self.stat()["type"] == "directory")

    def glob(self, pattern: str) -> list[Self]:
        """List what matches. As with `Path`, a folder that may not be listed holds nothing."""
        with suppress(PermissionError), self.reached() as system:
            return self._below(system.glob((self / pattern).path))
        return []

    def files(self) -> list[Self]:
        """List the files at any depth."""
        with self.reached() as system:
            return self._below(system.find(self.path))

    @contextmanager
    def open(self, mode: str) -> Iterator[Any]:
        # Parquet's reader jumps between columns, and would throw away whatever was read ahead.
        options = {"cache_type": "none"} if mode == "rb" else {}
        with self.reached() as system, system.open(self.path, mode, **options) as stream:
            yield stream

    @contextmanager
    def reached(self) -> Iterator[Any]:
        """Give the file system. Whatever its library raises becomes an `OSError` with no secret."""
        try:
            system, _ = url_to_fs(self.given, **self.options)
            system.invalidate_cache()  # Other machines write here too.
            yield system
        except (MemoryError, pa.ArrowInvalid):
            raise
        except Exception as error:
            code = _ERROR_CODES.get(type(error), errno.EIO)
            # fsspec reports a server's refusal as a missing file, with the reason as its cause.
            reason = str(error.__cause__ or "") or (str(error) if code != errno.ENOENT else "")
            said = _secrets.without_secrets(reason, self.given, self.options) or os.strerror(code)
            raise OSError(code, said, self.shown) from None

    def _below(self, paths: list[str]) -> list[Self]:
        start = len(self.path.rstrip("/")) + 1
        return [self / path[start:] for path in paths if path[start:]]


Location: TypeAlias = Path | Url


def locate(name: PathLike | Url, options: StorageOptions = None) -> Location:
    """Tell a URL from a path."""
    if not isinstance(name, str) or "://" not in name:
        return name if isinstance(name, Url) else Path(name)
    url = Url(_secrets.shown(name).rstrip("/"), "", name, dict(options or {}))
    with url.reached():
        system, path = url_to_fs(name, **url.options)
    return Path(path) if isinstance(system, LocalFileSystem) else replace(url, path=path)


@contextmanager
def local_copy(location: Location) -> Iterator[Path]:
    """Give a file on this machine. A complaint about it names the original."""
    if isinstance(location, Path):
        yield location
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        with location.reached() as system:
            system.get_file(location.path, str(copy))
        try:
            yield copy
        except ValueError as error:
            raise ValueError(str(error).replace(str(copy), str(location))) from None
