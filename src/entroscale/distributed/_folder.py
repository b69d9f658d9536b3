"""A folder of Parquet files that many workers write, and that appears whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import parquet

from entroscale._core.access import Access
from entroscale._core.atomic import STANDARD_STREAM, check_outputs, replacing
from entroscale._core.drafts import draft_prefix
from entroscale._core.threads import map_blocks
from entroscale.distributed._tasks import current_client
from entroscale.distributed._urls import Location, Url
from entroscale.io import GRAPH_SUFFIXES, TABLE_SUFFIXES

POINTS = "_points"
"""The subfolder with a row for each point. Readers of the edges skip a name that starts with _."""

# A name alone could be the user's, so each file that we write says so in its footer.
_MARK = b"entroscale"
_OTHER_FORMATS = {*GRAPH_SUFFIXES, *TABLE_SUFFIXES, ".npy", ".png"} - {".parquet"}
_MOVES_AT_ONCE = 8


class Content(NamedTuple):
    """What a folder holds, and the pattern of its files' names."""

    name: str
    parts: str

    @property
    def mark(self) -> bytes:
        return f"part of {self.name}".encode()


EDGES = Content("an edge list", rf"(edges|{POINTS}/points)-\d{{5}}\.parquet")
ANSWERS = Content("a model's answers", r"rows-\d{5,}\.parquet")


def check_output(path: Location, content: Content, inputs: Sequence[Location] = ()) -> None:
    """Refuse a folder whose writing would lose anything but earlier content of its kind."""
    if path == STANDARD_STREAM:
        raise ValueError("a cluster writes a folder, which cannot go to standard output")
    if path.name.lower().endswith(tuple(_OTHER_FORMATS)):
        raise ValueError(
            f"cannot write {path}: a cluster writes a folder of Parquet files. Name one, as out/"
        )
    if isinstance(path, Path):
        check_outputs([path], [each for each in inputs if isinstance(each, Path)])
    elif path.path.lower().startswith(("http://", "https://")):
        raise ValueError(
            f"cannot write {path}: an HTTP URL can only be read. Name a folder, or a store's URL"
        )
    elif any(isinstance(each, Url) and path.is_within(each) for each in inputs):
        raise ValueError(f"cannot write {path}: it is also an input. Choose another name")
    if not path.exists():
        # An object store's library would create a bucket whose name was mistyped.
        if isinstance(path, Url) and not path.path.startswith("/"):
            with suppress(PermissionError):
                [path, *path.parents][-1].stat()
        return
    if not path.is_dir():
        raise ValueError(f"cannot write {path}: it is a file, and a cluster writes a folder")
    if isinstance(path, Url):
        names = (each.relative_to(path).as_posix() for each in path.files())
        if name := next((name for name in names if not name.startswith(".partial-")), None):
            raise ValueError(
                f"cannot write {path}: it holds {name}, and a URL cannot be replaced in one step. "
                "Name a new folder"
            )
        return
    for entry in path.rglob("*"):
        if not _is_ours(entry, name := entry.relative_to(path).as_posix(), content):
            raise ValueError(
                f"cannot write {path}: it holds {name}, which is not part of {content.name}. "
                "Name a new folder"
            )


def replacing_folder(path: Location, content: Content) -> AbstractContextManager[Location]:
    """Give an empty folder that the workers can see, which becomes `path` once it is filled."""
    check_output(path, content)
    return _swapped_in(path, content) if isinstance(path, Path) else _moved_in(path, content)


def make_folder(path: Location) -> None:
    """Make a folder, where the file system has such things."""
    if isinstance(path, Path):
        path.mkdir()
        return
    with path.reached() as system:
        system.makedirs(path.path, exist_ok=True)


def write_part(columns: dict[str, Any], path: Location, content: Content) -> None:
    """Write one file of the folder."""
    table = pa.table(columns, metadata={_MARK: content.mark})
    with replacing(path) if isinstance(path, Path) else path.open("wb") as draft:
        parquet.write_table(table, draft, use_dictionary=False)


@contextmanager
def _swapped_in(path: Path, content: Content) -> Iterator[Path]:
    target = path.resolve()  # A symbolic link stays a link.
    draft = target.with_name(draft_prefix() + target.name[-40:])
    earlier = draft.with_name(draft.name.replace(".partial", ".earlier", 1))
    draft.mkdir()
    try:
        if target.exists():
            _keep_access(target, draft)
            _close_to_others(draft)
        _check_shared(draft)
        yield draft
        for leftover in draft.rglob(".partial-*"):  # From a worker that died while it wrote.
            leftover.unlink(missing_ok=True)
        check_output(path, content)
        if target.exists():
            _keep_access_within(target, draft)
            target.rename(earlier)
        draft.rename(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(earlier, ignore_errors=True)


@contextmanager
def _moved_in(target: Url, content: Content) -> Iterator[Url]:
    """An object store renames no folder, so the files move one by one, and `_SUCCESS` is last."""
    draft, moved = target / f"{draft_prefix()}files", list[Url]()

    def move(at: int, _: int) -> None:
        moved.append(place := target / parts[at].relative_to(draft).as_posix())
        with place.reached() as system:
            system.mv(parts[at].path, place.path)

    make_folder(draft)
    try:
        with (witness := draft / "_started").open("wb"):  # An empty folder may not exist at all.
            pass
        _check_shared(witness)
        yield draft
        check_output(target, content)
        parts = [part for part in draft.files() if part != witness]
        if any(part.parent.name == POINTS for part in parts):
            make_folder(target / POINTS)
        map_blocks(move, len(parts), 1, _MOVES_AT_ONCE)
        with (target / "_SUCCESS").open("wb"):
            moved.clear()
    finally:
        for leftover in *moved, draft:
            with suppress(OSError), leftover.reached() as system:
                system.rm(leftover.path, recursive=True)


def _is_ours(entry: Path, name: str, content: Content) -> bool:
    if not re.fullmatch(content.parts, name):
        return entry.is_dir() if name == POINTS else entry.name == ".DS_Store"
    try:
        return bool((parquet.read_schema(entry).metadata or {}).get(_MARK) == content.mark)
    except (pa.ArrowException, OSError):
        return False


def _keep_access(earlier: Path, draft: Path) -> None:
    if not Access.of(earlier).give_to(draft):
        raise ValueError(
            f"cannot replace {earlier}: you may not give a new one its owner and group. "
            "Name a new folder"
        )


def _keep_access_within(earlier: Path, draft: Path) -> None:
    """Give each entry the access of its namesake, or else of the first earlier part."""
    parts = [*sorted(earlier.glob("*.parquet")), *sorted(earlier.glob(f"{POINTS}/*.parquet"))]
    for entry in [*draft.rglob("*"), draft]:
        namesake = earlier / entry.relative_to(draft)
        if namesake.exists():
            _keep_access(namesake, entry)
        elif entry.is_dir():
            _keep_access(earlier, entry)
        elif parts:
            beside = (part for part in parts if part.parent == namesake.parent)
            _keep_access(next(beside, parts[0]), entry)


def _close_to_others(draft: Path) -> None:
    """Hide the new files until they have their access, unless that would shut out a worker."""
    mode, client = Access.of(draft).mode, current_client()
    draft.chmod(mode & ~0o077)
    if client and not all(client.run(os.access, draft, os.W_OK).values()):
        draft.chmod(mode)


def _check_shared(folder: Location) -> None:
    client = current_client()
    for address, is_seen in (client.run(folder.exists) if client else {}).items():
        if not is_seen:
            raise ValueError(
                f"the worker at {address} cannot see {folder.parent}: write to a folder that "
                "every machine reaches under the same name"
            )
