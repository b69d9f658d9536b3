"""The names of outputs that are still being written, by which another process can remove them."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path


def draft_prefix() -> str:
    """Give the start of a hidden name that no other draft has."""
    return f".partial-{os.getpid()}-{os.urandom(4).hex()}-"


def remove_drafts(outputs: Iterable[Path], pid: int) -> None:
    """Remove what a dead process left beside its outputs, or among the temporary files."""
    folders = {path.resolve().parent for path in outputs} | {Path(tempfile.gettempdir())}
    for draft in [each for folder in folders for each in folder.glob(f".partial-{pid}-????????-*")]:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)
