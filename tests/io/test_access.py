"""Nobody gains or loses access when an output is replaced."""

import os
import resource

import pytest

from entroscale._core.atomic import check_outputs, replacing
from tests.io.users import (
    ACL,
    DEFAULT_ACL,
    access,
    acl_for,
    acting_as,
    needs_acls,
    needs_root,
    shared_folder,
)


@pytest.fixture
def earlier():
    with shared_folder() as folder:
        (folder / "result.csv").write_text("earlier")
        yield folder / "result.csv"


def assert_replaced_alike(path, content="later"):
    before = access(path)
    with replacing(path) as draft:
        draft.write_text(content)
        assert draft.stat().st_mode & 0o077 == 0
    assert (path.read_text(), access(path)) == (content, before)
    assert list(path.parent.iterdir()) == [path]


@needs_root
def test_owner_and_group_are_kept(earlier):
    os.chown(earlier, 1234, 5678)
    earlier.chmod(0o640)
    assert_replaced_alike(earlier)


@needs_acls
def test_access_list_is_kept(earlier):
    os.setxattr(earlier, ACL, acl_for(4321))
    assert_replaced_alike(earlier)


@needs_acls
def test_folders_default_list_is_not_gained(earlier):
    earlier.chmod(0o640)
    os.setxattr(earlier.parent, DEFAULT_ACL, acl_for(4321))
    assert_replaced_alike(earlier)


def test_new_file_is_as_open_as_any_other(earlier):
    with replacing(earlier.with_name("new.csv")) as draft:
        draft.write_text("new")
    assert access(earlier.with_name("new.csv")) == access(earlier)


@needs_root
@pytest.mark.parametrize("content", ["short", "longer than before"])
@pytest.mark.parametrize("owner", [1234, 4321], ids=["foreign group", "colleague"])
def test_file_that_cannot_be_made_anew_is_written_into(earlier, owner, content):
    os.chown(earlier, owner, 5678)
    earlier.chmod(0o666)
    with acting_as(1234):
        assert_replaced_alike(earlier, content)


def write_then_run_out_of_room(path):
    with replacing(path) as draft:
        draft.write_text("x" * 100)
        resource.setrlimit(
            resource.RLIMIT_FSIZE, (50, resource.getrlimit(resource.RLIMIT_FSIZE)[1])
        )


@needs_root
def test_colleagues_file_survives_a_lack_of_room(earlier):
    earlier.chmod(0o666)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with acting_as(1234), pytest.raises(OSError, match="too large"):
            write_then_run_out_of_room(earlier)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert earlier.read_text() == "earlier"


@needs_root
def test_protected_file_is_refused(earlier):
    earlier.chmod(0o644)
    with acting_as(1234):
        with pytest.raises(PermissionError):
            check_outputs([earlier], [])
        with pytest.raises(PermissionError), replacing(earlier) as draft:
            draft.write_text("later")
    assert earlier.read_text() == "earlier"
