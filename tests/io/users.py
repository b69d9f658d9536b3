"""Other users, and what they may do with a file."""

import os
import struct
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"

needs_acls = pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux's access lists")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def acl_for(user):
    """Give Linux's form of a list that lets in the owner and one other user, but not the group."""
    entries = (1, 7, -1), (2, 5, user), (4, 0, -1), (16, 5, -1), (32, 0, -1)
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)


def access(path):
    status, names = path.stat(), os.listxattr(path) if hasattr(os, "listxattr") else []
    lists = {name: os.getxattr(path, name) for name in names}
    return status.st_uid, status.st_gid, status.st_mode, lists


@contextmanager
def shared_folder():
    """Give a folder that anyone may write in. pytest's own are closed to other users."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)


@contextmanager
def acting_as(user):
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
