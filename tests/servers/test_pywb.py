"""Reading by index from pywb itself, which ignores paging and replays revisits."""

import subprocess

import pytest

from tests.features.people.archives.warcs import (
    digest,
    dropped,
    extract,
    html,
    http,
    page,
    record,
    revisit,
    write,
)
from tests.servers.processes import INSTALLED, free_port, running, wait_for
from tests.support import query

pytestmark = pytest.mark.servers


@pytest.fixture
def archive(tmp_path):
    kind = {"Content_Type": "application/http; msgtype=response"}
    french = "<p>François Mitterrand met Helmut Kohl in Verdun.</p>".encode("cp1252")
    records = [
        record("response", http(html()), "http://news.test/a", WARC_Payload_Digest=digest(html()), **kind),
        revisit("a", "2009-09-01T00:00:00Z", WARC_Payload_Digest=digest(html()), **kind),
        page("b?id=1&lang=fr", body=french, content_type="text/html; charset=windows-1252"),
        page("moved", body=b"", status="301 Moved", location="http://news.test/a"),
        page("late", "2015-01-01T00:00:00Z"),
    ]
    return write(tmp_path / "news.warc.gz", records)


@pytest.fixture
def pywb(archive, tmp_path):
    programs, log, port = INSTALLED / "pywb" / "bin", tmp_path / "pywb.log", free_port()
    for arguments in (["init", "news"], ["add", "news", archive]):
        subprocess.run([programs / "wb-manager", *arguments], cwd=tmp_path, check=True, capture_output=True)
    with running([programs / "wayback", "-b", "127.0.0.1", "-p", port], log, cwd=tmp_path) as process:
        wait_for("starting gevent server", log, process)
        yield f"http://127.0.0.1:{port}/news/cdx"


def test_the_index_gives_what_the_file_gives(home, archive, pywb):
    extract(home, "news.test/*", name="index", cdx=pywb, until="2010-01-01")
    # pywb also lists what is outside the dates that it was asked for.
    assert dropped(home) == {"HTTP status 301": 1, "captured outside the dates": 1}
    extract(home, archive, name="file", until="2010-01-01")
    pairs = "SELECT person1, person2, url, captured_at FROM co_mentions WHERE collection = ? ORDER BY ALL"
    assert len(query(home, pairs, ["index"])) == 3
    assert query(home, pairs, ["index"]) == query(home, pairs, ["file"])

    assert "3 (already in the collection)" in extract(home, "news.test/*", name="index", cdx=pywb)
    assert query(home, "SELECT requests FROM batches WHERE source = 'index' ORDER BY created_at") == [
        (4,),
        (2,),
    ]
    assert "No captures were found" in extract(home, "absent.test/*", name="index", cdx=pywb)
