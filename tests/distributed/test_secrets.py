"""A message names a URL truly, and without its credentials."""

import traceback

import fsspec
import pandas as pd
import pytest

import entroscale as es
from entroscale.distributed import apply_to_parquet
from entroscale.distributed._secrets import shown, without_secrets
from tests.distributed.servers import http_server
from tests.distributed.shared import blobs

FRAME = pd.DataFrame(blobs(100), columns=list("abcdef"))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://lab.test/a?user=me@lab.test&token=SEKRET", "https://lab.test/a"),
        ("http://127.0.0.1:80/data@v2/a?next=ftp://b@c&t=SEKRET", "http://127.0.0.1:80/data@v2/a"),
        ("http://[::1]:80/a?u=a@b&t=SEKRET", "http://[::1]:80/a"),
        ("https://SEKRET@lab.test/data@v2", "https://lab.test/data@v2"),
        ("s3://lab/run#1/data@v2", "s3://lab/run#1/data@v2"),
        ("abfs://raw@acct/cells?sig=SEKRET", "abfs://raw@acct/cells"),
        ("zip://d/a@2::simplecache::ftp://ann:SEKRET@h/a", "zip://d/a@2::simplecache::ftp://h/a"),
        ("simplecache::ftp://ann:a@b::SEKRET@h/a", "simplecache::ftp://h/a"),
        ("ftp://ann:12/SEKRET@h/a", "ftp://***@h/a"),
        ("ftp://ann.lee:12/SEKRET@h/a", "ftp://***@h/a"),
        ("ftp://ann:a@b/SEKRET@h/a", "ftp://***@h/a"),
        ("ftp://ann:SEKRET#a@h/a", "ftp://***@h/a"),
        ("ftp://ann:[SEKRET@h/a", "ftp://***@h/a"),
        ("ftp://ann:SEKRET?a@h/a", "ftp://***"),
        ("https://ann:SEKRET@h/a?user=me@lab.test&token=SEKRET", "https://***"),
    ],
)
def test_what_is_shown(url, name):
    assert shown(url) == name
    assert without_secrets(f"no '{url}'", url, {}).count("SEKRET") == 0
    assert ("SEKRET" in without_secrets("bad port SEKRET", url, {})) == ("SEKRET" not in url)


def test_refusals_of_http_urls(tmp_path):
    FRAME.to_parquet(source := tmp_path / "in.parquet")
    model, query = es.RadiusOutliers().fit(FRAME), "?user=me@lab.test&token=SEKRET"
    with http_server(tmp_path) as url:
        for arguments, message in [
            ((f"{url}/a@2.npz{query}", source, tmp_path / "out"), f"{url}/a@2.npz"),
            ((model, f"{url}/a@2.parquet{query}", tmp_path / "out"), f"{url}/a@2.parquet"),
            ((model, source, f"{url}/out{query}"), "can only be read"),
        ]:
            with pytest.raises((OSError, ValueError), match=message) as caught:
                apply_to_parquet(*arguments)
            assert "SEKRET" not in "".join(traceback.format_exception(caught.value))


def test_urls_that_differ_only_before_an_at_sign_are_different_folders():
    model, system = es.RadiusOutliers().fit(FRAME), fsspec.filesystem("memory")
    source = "memory://raw@acct/cells"
    system.pipe_file(f"{source}/a.parquet", FRAME.to_parquet())
    try:
        assert apply_to_parquet(model, source, "memory://results@acct/cells").n_rows == 100
        with pytest.raises(ValueError, match="also an input"):
            apply_to_parquet(model, source, f"{source}/out")
    finally:
        system.rm(system.glob("/*@acct"), recursive=True)
