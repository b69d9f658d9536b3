"""A folder of Parquet files that many workers write, and that appears whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from entroscale._core.access import Access
from entroscale._core.atomic import STANDARD_STREAM, PathLike, replacing
from entroscale._core.drafts import draft_prefix
from entroscale.distributed._tasks import current_client
from entroscale.io import GRAPH_SUFFIXES

POINTS = "_points"
"""The subfolder with a row for each point. Readers of the edges skip a name that starts with _."""

_PART = re.compile(rf"(edges|{POINTS}/points)-\d{{5}}\.parquet")
# A name alone could be the user's, so each file that we write says so in its footer.
_MARK = b"entroscale"


def check_replaceable(path: Path) -> None:
    """Refuse a path whose replacement would lose anything but an earlier edge list."""
    if path == STANDARD_STREAM:
        raise ValueError("the edges need a folder, and cannot go to standard output")
    if path.suffix.lower() in set(GRAPH_SUFFIXES) - {".parquet"}:
        raise ValueError(
            f"cannot write {path}: a cluster writes a folder of Parquet files. Name one, as edges/"
        )
    if not path.absolute().parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_dir():
        raise ValueError(f"cannot write {path}: it is a file, and the edges need a folder")
    for entry in path.rglob("*"):
        if not _is_ours(entry, name := entry.relative_to(path).as_posix()):
            raise ValueError(
                f"cannot write {path}: it holds {name}, which is not part of an edge list. "
                "Name a new folder"
            )


@contextmanager
def replacing_folder(path: PathLike) -> Iterator[Path]:
    """Give an empty folder that the workers can see, which becomes `path` once it is filled."""
    check_replaceable(Path(path))
    target = Path(path).resolve()  # A symbolic link stays a link.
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
        check_replaceable(Path(path))
        if target.exists():
            _keep_access_within(target, draft)
            target.rename(earlier)
        draft.rename(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(earlier, ignore_errors=True)


def write_part(columns: dict[str, Any], path: Path) -> None:
    """Write one file of the folder."""
    table = pa.table(columns, metadata={_MARK: b"part of an edge list"})
    with replacing(path) as draft:
        parquet.write_table(table, draft, use_dictionary=False)


def _is_ours(entry: Path, name: str) -> bool:
    if not _PART.fullmatch(name):
        return entry.is_dir() if name == POINTS else entry.name == ".DS_Store"
    try:
        return _MARK in (parquet.read_schema(entry).metadata or {})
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


def _check_shared(folder: Path) -> None:
    client = current_client()
    for address, is_seen in (client.run(folder.is_dir) if client else {}).items():
        if not is_seen:
            raise ValueError(
                f"the worker at {address} cannot see {folder.parent}: write to a folder that "
                "every machine has mounted under the same path"
            )
