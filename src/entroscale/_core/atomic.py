"""Files that are written whole or not at all, and never over an input."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from entroscale._core.access import Access
from entroscale._core.drafts import draft_prefix

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD_STREAM = Path("-")
"""The name of standard input where a file is read, and of standard output where one is written."""

_PRIVATE, _USUAL = 0o600, 0o666


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that has no folder or that would lose data."""
    taken = {Path("/dev/stdin") if path == STANDARD_STREAM else path: "an input" for path in inputs}
    for output in outputs:
        if not output.absolute().parent.is_dir():
            raise ValueError(f"cannot write {output}: there is no folder {output.parent}")
        for other, role in taken.items():
            if _overlap(output, other):
                raise ValueError(f"cannot write {output}: it is also {role}. Choose another name")
        if output != STANDARD_STREAM and output.is_file():
            _check_writable(output)
        taken[output] = "another output"


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path, with the same suffix, which becomes `path` once it is written.

    If the block fails or the process dies, whatever stood at `path` is still there. An earlier
    file's owner, group, permissions and access lists are kept. Where they cannot be given to a new
    file, as with a colleague's, the finished draft is copied into the earlier one.
    """
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if path == STANDARD_STREAM or (path.exists() and not path.is_file()):
        with _streaming(path) as draft:
            yield draft
        return
    target = path.resolve()  # A symbolic link stays a link.
    draft = target.with_name(draft_prefix() + path.name[-40:])
    try:
        if is_replacement := target.exists():
            _check_writable(target)
        draft.touch(_PRIVATE if is_replacement else _USUAL, exist_ok=False)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if not target.exists() or Access.of(target).give_to(draft):
            draft.replace(target)
        else:
            _copy_into(target, draft)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _check_writable(path: Path) -> None:
    """A rename asks only the folder's leave, and would replace a file that is protected."""
    os.close(os.open(path, os.O_WRONLY))


def _copy_into(target: Path, draft: Path) -> None:
    """Write what lies past the earlier end first, so that a full disk destroys nothing."""
    with draft.open("rb") as written:
        written.seek(size := target.stat().st_size)
        try:
            with target.open("ab") as stream:
                shutil.copyfileobj(written, stream)
                stream.flush()
                os.fsync(stream.fileno())
        except BaseException:
            os.truncate(target, size)
            raise
        written.seek(0)
        with target.open("r+b") as stream:
            shutil.copyfileobj(written, stream)
            stream.truncate()
            os.fsync(stream.fileno())


@contextmanager
def _streaming(path: Path) -> Iterator[Path]:
    """A pipe or a device cannot be replaced, so it gets a copy of the finished file."""
    with tempfile.TemporaryDirectory(prefix=draft_prefix()) as folder:
        draft = Path(folder, f"output{path.suffix}")
        yield draft
        with draft.open("rb") as written:
            if path == STANDARD_STREAM:
                shutil.copyfileobj(written, sys.stdout.buffer)
                sys.stdout.buffer.flush()
            else:
                with path.open("wb") as stream:
                    shutil.copyfileobj(written, stream)


def _overlap(output: Path, other: Path) -> bool:
    """Tell whether two names are one file, or one is in the folder that the other names."""
    if output.is_char_device():  # A terminal or /dev/null has nothing to lose.
        return False
    if output.exists() and other.exists() and output.samefile(other):
        return True
    if output == STANDARD_STREAM:
        return other == STANDARD_STREAM
    output, other = output.resolve(), other.resolve()
    return output.is_relative_to(other) or other.is_relative_to(output)
