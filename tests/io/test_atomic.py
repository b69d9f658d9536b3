import errno
import os
import subprocess
import sys
import threading

import pytest

from entroscale._core.atomic import check_outputs, replacing


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("earlier")
    return path


def write_then_raise(path, error):
    with replacing(path) as draft:
        draft.write_text("half")
        raise error


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_failure_leaves_the_earlier_file_and_nothing_else(earlier, error):
    with pytest.raises(type(error)):
        write_then_raise(earlier, error)
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_sudden_death_leaves_the_earlier_file(earlier):
    script = (
        "import os, sys; from entroscale._core.atomic import replacing\n"
        "with replacing(sys.argv[1]) as draft: draft.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, earlier]).returncode == 9
    assert earlier.read_text() == "earlier"


def test_link_and_permissions_are_kept(earlier):
    earlier.chmod(0o600)
    link = earlier.with_name("link.csv")
    link.symlink_to(earlier)
    with replacing(link) as draft:
        draft.write_text("later")
    assert link.is_symlink()
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777) == ("later", 0o600)


def test_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, heard = tmp_path / "pipe", []
    os.mkfifo(pipe)
    listener = threading.Thread(target=lambda: heard.append(pipe.read_text()), daemon=True)
    listener.start()
    with replacing(pipe) as draft:
        draft.write_text("result")
    listener.join()
    assert heard == ["result"]
    assert pipe.is_fifo()


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_input_is_refused_as_output_under_any_name(earlier, link):
    other = earlier.with_name("other.csv")
    getattr(other, link)(earlier)
    with pytest.raises(ValueError, match="also an input"):
        check_outputs([other], [earlier])


def test_file_in_an_input_folder_is_refused(earlier):
    with pytest.raises(ValueError, match="also an input"):
        check_outputs([earlier], [earlier.parent])


def test_outputs_need_a_folder_and_names_of_their_own(tmp_path):
    with pytest.raises(ValueError, match="no folder"):
        check_outputs([tmp_path / "absent" / "a.csv"], [])
    with pytest.raises(ValueError, match="another output"):
        check_outputs([tmp_path / "a.png", tmp_path / "a.png"], [])
