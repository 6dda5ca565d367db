"""Uploads: the preview, its corrections, and the import."""

import gzip
import os
import subprocess
import sys
from datetime import timedelta
from http.client import HTTPConnection

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.core.deployment import STAGING
from crowdtrace.core.errors import InputError
from crowdtrace.core.files import safe_file_name
from crowdtrace.core.time import utc_now
from crowdtrace.features.imports import UploadOptions, find_upload, list_uploads
from crowdtrace.maintenance.clearing import clear_batches
from crowdtrace.maintenance.erase_preview import out_of_reach
from crowdtrace.store.erasure_register import Person, Register
from tests.faults.dag_runs import DAGS
from tests.features.people.archives import warcs
from tests.features.sources.forms import press, problems, values
from tests.support import query
from tests.web.pages import FROM_OUR_PAGES, rows, text

POSTS = "Nr;Wer;Wann;Text;Herzen\n7;ana;03/04/2024 09:00;<b>Grüße</b>;12\n8;bo;04/04/2024 10:00;Zwei;viele\n"
POSTS += "".join(f"{number};bo;05/04/2024 10:00;Mehr;1\n" for number in range(9, 13))
MAPPING = {"post_id": "Nr", "account_id": "Wer", "created_at": "Wann", "like_count": "Herzen"}
WEIBO = """mid,uid,text,created_at,deleted_last_seen,permission_denied
m1,u1,standing words,2012-01-01 10:00:00,,
m2,u1,withdrawn words,2012-01-01 11:00:00,2012-01-02 11:00:00,
m3,u1,censored words,2012-01-01 12:00:00,2012-01-02 12:00:00,True
m4,erased77,private words,2012-01-01 13:00:00,,
"""


def upload(client, kind, *files, **more):
    sent = [*(("files", file) for file in files), *more.items()]
    return client.post("sources/uploads", data={"kind": kind}, files=sent or None, headers=FROM_OUR_PAGES)


def runs(client, page):
    return text(client.get("sources/runs", params={"of": f"upload {page.url.params['id']}"}))


def test_a_mapping_is_corrected_and_only_what_was_previewed_is_imported(client, home, airflow):
    page = upload(client, "posts", ("Umfrage.csv.gz", gzip.compress(POSTS.encode("cp1252"))))
    assert "Name the file's “Encoding”" in text(page)
    page = press(client, page, "preview", encoding="cp1252")
    assert "Umfrage.csv.gz has no filled column that is known as post_id. Name it with “post_id”" in text(
        page
    )
    assert str(home.path) not in page.text
    assert 'value="import"' not in page.text
    page = press(
        client, page, "preview", **{f"column.{field}": f"={header}" for field, header in MAPPING.items()}
    )
    assert "“Date order”" in text(page)
    page = press(client, page, "preview", date_order="dmy", encoding="klingon")
    assert "is unknown" in problems(page)["encoding"]
    assert values(page, "preview")["column.post_id"] == "=Nr"
    page = press(client, page, "preview", encoding="cp1252")
    assert "It would import 5 posts of 2 accounts from 6 rows; dropped 1" in text(page)
    assert "Set aside Umfrage.csv.gz, line 3: unreadable count" in text(page)
    assert rows(page, "preview")[0][1:] == ["ana", "7", "2024-04-03T09:00:00Z", "12", "<b>Grüße</b>"]
    assert "Grüße" not in client.get(page.url, headers={"user": "vi"}).text

    page = press(client, page, "import", timezone="Europe/Berlin")
    assert ("Nothing was imported yet" in text(page), airflow.asked) == (True, [])
    assert query(home, "SELECT count(*) FROM batches") == [(0,)]
    for _ in "double click":
        again = press(client, page, "import")
    airflow.finish()
    stored = "SELECT account_id, hour(created_at), like_count, text FROM posts WHERE post_id = '7'"
    assert query(home, stored) == [("ana", 7, 12, "<b>Grüße</b>")]
    assert "Read 5 posts of 2 accounts" in runs(client, page)
    press(client, again, "import")
    airflow.finish()
    assert "imported before with the same options" in runs(client, page)
    assert (len(airflow.asked), query(home, "SELECT source FROM batches")) == (2, [("Umfrage",)])


def test_a_weiboscope_file_is_told_apart_and_its_preview_hides_what_pages_hide(client, home, airflow):
    Register(home).add(Person("weibo", frozenset({"erased77"})))
    page = upload(client, "posts", ("week1.csv", WEIBO))
    assert "Set “Read as” to Weiboscope" in text(page)
    page = press(client, page, "preview", read_as="weiboscope")
    assert [row[-1] for row in rows(page, "preview")] == ["standing words", "(hidden)", "censored words"]
    press(client, page, "import")
    airflow.finish()
    assert query(home, "SELECT post_id, cause FROM deletions ORDER BY 1") == [
        ("m2", "unknown"),
        ("m3", "moderator"),
    ]
    assert any("uploads" in line for line in out_of_reach(home, Person("weibo", frozenset({"u1"}))))


@pytest.mark.parametrize(
    ("kind", "content", "warning"),
    [
        ("graph", "source,target\na,{}\n", "This would replace the graph data. To keep both"),
        ("posts", "post_id,created_at,text\n1,2024-01-01,{}\n", "already has posts under the name data"),
    ],
)
def test_a_second_file_of_the_same_name_is_warned_of(client, airflow, kind, content, warning):
    first = upload(client, kind, ("data.csv", content.format("first")))
    assert warning not in text(first)
    press(client, first, "import")
    airflow.finish()
    second = upload(client, kind, ("data.csv", content.format("second")))
    assert (warning in text(second), "another “Name”" in text(second)) == (True, True)
    assert "another “Name”" not in text(press(client, second, "preview", name="other"))


def test_a_graph_and_archives_come_in_and_only_the_graph_is_cleared(client, home, airflow):
    nodes = ("nodes.csv", "id,label\na,Ana\nb,Bo\nc,Cy\n")
    page = upload(client, "graph", ("ties.csv", "giver,taker,n\na,b,2\nb,c,1\n"), nodes=nodes)
    assert "no columns that are known as source and target" in text(page)
    page = press(client, page, "preview", **{"column.source": "=taker", "column.target": "=giver"})
    assert "It would import 3 nodes and 2 directed links as ties" in text(page)
    press(client, page, "import")

    files = [(f"{name}.warc.gz", b"".join(warcs.members([warcs.page(name)]))) for name in ("one", "two")]
    page = press(client, upload(client, "archives", *files), "preview", name="news")
    assert [row[1] for row in rows(page, "preview")] == ["http://news.test/one", "http://news.test/two"]
    press(client, page, "import")
    airflow.finish()
    assert query(home, "SELECT source, target, weight FROM links ORDER BY 1") == [
        ("b", "a", 2),
        ("c", "b", 1),
    ]
    assert query(home, "SELECT collection, count(*) FROM co_mentions GROUP BY 1") == [("news", 2)]

    clear_batches(home, utc_now() + timedelta(days=8))
    assert [each.kind for each in list_uploads(home)] == ["archives"]
    press(client, page, "delete")
    assert (list(home.path.glob("uploads/*/*")), client.get(page.url).status_code) == ([], 404)


@pytest.mark.parametrize(
    ("kind", "files", "message"),
    [
        ("posts", [], "Choose a file"),
        ("posts", [("a.csv", "")], "a.csv is empty"),
        ("posts", [("a.csv", "1"), ("b.csv", "2")], "one file at a time"),
        ("archives", [("x/a.warc", "1"), ("y/a.warc", "2")], "the same name"),
        ("virus", [("a.csv", "1")], "Say what the file holds"),
    ],
)
def test_a_bad_upload_leaves_nothing(client, home, kind, files, message):
    refused = upload(client, kind, *files)
    assert (refused.status_code, message in text(refused)) == (400, True)
    assert [*home.path.glob("uploads/*/*"), *home.path.glob("tmp/*")] == []


@pytest.mark.parametrize(
    ("kind", "name", "content", "message"),
    [
        ("posts", "a.csv.gz", b"not gzip", "a.csv.gz"),
        ("posts", "a.xlsx", b"\0\1\2", "a.xlsx"),
        ("posts", "../../a.ods", b"x", "a.ods: save it as CSV"),
        ("graph", "a.gexf", b"<gexf><graph>", "a.gexf"),
        ("archives", "a.pdf", b"%PDF", "a.pdf cannot be read: it is not a WARC"),
        ("archives", "a.warc", b"words\n", "a.warc does not begin with a WARC"),
    ],
)
def test_an_unreadable_file_is_explained_and_cannot_be_imported(
    client, airflow, kind, name, content, message
):
    page = upload(client, kind, (name, content)).raise_for_status()
    assert f"The file cannot be read this way. {message}" in text(page)
    press(client, page, "preview").raise_for_status()
    client.post(page.url, data={**values(page, "preview"), "do": "import"}, headers=FROM_OUR_PAGES)
    assert airflow.asked == []


def test_an_upload_over_the_limit_is_refused_before_it_is_read(client, home):
    connection = HTTPConnection(client.base_url.host, client.base_url.port, timeout=30)
    headers = {
        **FROM_OUR_PAGES,
        "Content-Type": "multipart/form-data; boundary=b",
        "Content-Length": 600 * 2**20,
    }
    connection.request("POST", "/crowdtrace/sources/uploads", b"--b", headers)
    reply = connection.getresponse()
    assert (reply.status, b"more than the 500 MB" in reply.read()) == (413, True)
    connection.close()


def test_a_run_can_name_no_file_but_an_upload(client, home):
    upload_id = upload(client, "graph", ("a.csv", "source,target\na,b\n")).url.params["id"]
    for odd in ("*", "..", f"../tables/{upload_id}"):
        with pytest.raises(InputError, match="There is no upload"):
            find_upload(home, odd)
    for asked in ({"options": ["path=secret.key"]}, {"options": ["nodes_file=x"]}, {"read_as": "archives"}):
        with pytest.raises(InputError, match=r"no option|can be read as"):
            find_upload(home, upload_id).stage_for(UploadOptions(upload=upload_id, **asked))


@given(st.text(max_size=300) | st.text("./\\ a\0", max_size=8))
def test_any_name_becomes_that_of_a_visible_file(name):
    safe = safe_file_name(name)
    assert (safe.isprintable(), "/" in safe, safe[0] == ".", len(safe.encode()) <= 200) == (
        True,
        False,
        False,
        True,
    )
    assert safe_file_name(safe) == safe


@pytest.mark.slow
def test_with_workers_an_upload_is_read_where_the_home_is(tmp_path):
    # In a process of its own, since loading a DAG sets Airflow up.
    script = f"import runpy; dag = runpy.run_path({str(DAGS / 'file_import.py')!r})['file_import']()\n"
    script += "print([task.task_id for task in dag.tasks if task.queue != 'crowdtrace-store'])"
    environment = {**os.environ, STAGING: str(tmp_path), "AIRFLOW_HOME": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.splitlines()[-1] == "['import.audit']"
