"""Weiboscope's files. No deletion is invented, and none is lost in silence."""

import csv
import gzip
import io
import json
import zipfile
from datetime import UTC, datetime

import pytest

from crowdtrace.alerts.news import read_news
from crowdtrace.alerts.settings import Alert
from crowdtrace.alerts.state import AlertState
from crowdtrace.core.errors import InputError
from crowdtrace.search.search import search
from tests.features.imports.importing import run_import
from tests.support import cli, query

HEADER = (
    "mid,retweeted_status_mid,uid,retweeted_uid,source,image,text,geo,created_at,deleted_last_seen,"
    "permission_denied\n"
)
SEEN = "2012-02-13 20:00:00.25"
SEEN_AT = datetime(2012, 2, 13, 12, 0, 0, 250_000, tzinfo=UTC)


def row(mid, seen="", denied="", text="你好", uid="u1", created="2012-01-01 00:30:00"):
    return f"{mid},m0,{uid},u0,新浪微博,0,{text},,{created},{seen},{denied}\n"


def deletions(result):
    return [(v["post_id"], v["cause"], v["last_seen_at"]) for v in result.rows("verdicts", "post_id")]


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(f"{name}.csv", member)
    return content.getvalue()


TABLE = HEADER + row("m1") + row("m2", SEEN) + row("m3", SEEN, "True") + row("m4", "", "True")
DELETIONS = [("m2", "unknown", SEEN_AT), ("m3", "moderator", SEEN_AT), ("m4", "moderator", None)]


@pytest.fixture
def weibo(staged):
    def stage(content, file="week1.csv", **options):
        return staged(content, file, "weiboscope", **options)

    return stage


def test_the_public_sample(home, real_data):
    file = real_data / "weiboscope/sampleweibo.csv"
    done = cli(home, "import", "weiboscope", file)
    assert "4,999 posts and 15 deletions" in done.stdout
    assert "sampleweibo.csv, line 981." in done.stderr
    counts = "SELECT " + ", ".join(f"(SELECT count(*) FROM {t})" for t in ("posts", "deletions", "set_aside"))
    assert query(home, counts) == [(4999, 15, 0)]
    assert query(home, "FROM dropped_records") == []
    assert query(home, "SELECT check_name FROM quality_results WHERE NOT passed") == [("text_replaced",)]
    [(batch_id,)] = query(home, "SELECT batch_id FROM batches")
    assert "line 981" in cli(home, "batches", "show", batch_id).stdout
    assert [search(home, word).total for word in ("北京", "香港", "忙")] == [47, 59, 46]


def test_an_import_neither_warns_nor_alerts_and_a_second_changes_nothing(home, tmp_path):
    (file := tmp_path / "week1.csv").write_text(TABLE)
    run_import(home, "weiboscope", file)
    tables = ("posts", "accounts", "deletions", "batches")
    before = [query(home, f"FROM {table}") for table in tables]
    assert run_import(home, "weiboscope", file).startswith("Nothing to add")
    assert [query(home, f"FROM {table}") for table in tables] == before
    assert query(home, "SELECT post_id, cause, last_seen_at FROM deletions ORDER BY 1") == DELETIONS
    assert query(home, "SELECT DISTINCT episode, certainty, first_missing_at FROM deletions") == [
        (1, "presumed", None)
    ]
    assert query(home, "FROM quality_results WHERE NOT passed") == []
    alert = Alert(name="desk", url_env="DESK_URL")
    with AlertState(home) as state:
        state.enrol([alert])
        assert len(read_news(home, state, alert)) == 0


@pytest.mark.parametrize(("zone", "moment"), [(None, "2011-12-31 16:30Z"), ("UTC", "2012-01-01 00:30Z")])
def test_times_are_in_china_unless_told(weibo, zone, moment):
    assert weibo(HEADER + row("m1"), timezone=zone).values("platform", "account_id", "created_at") == [
        ("weibo", "u1", datetime.fromisoformat(moment))
    ]


def test_only_a_true_permission_denied_is_a_presumed_removal(weibo):
    true, false = ["True", "TRUE", "t", "1", "1.0", " yes "], ["False", "f", "0", "0.0", "no", "", "NULL"]
    result = weibo(HEADER + "".join(row(f"m{n}", "", flag) for n, flag in enumerate(true + false)))
    assert deletions(result) == [(f"m{n}", "moderator", None) for n in range(len(true))]
    assert len(result.rows()) == len(true + false)
    assert "presumption, and no proof of censorship" in result.rows("verdicts", "post_id")[0]["basis"]


def test_a_repeated_mid_keeps_every_mark_as_evidence(weibo):
    rows = row("m1", text="first") + row("m1", SEEN, uid="") + row("m1", "2012-01-05 08:00:00", "True")
    result = weibo(HEADER + rows)
    assert result.values("text") == ["first"]
    assert deletions(result) == [("m1", "moderator", SEEN_AT)]
    first, second = json.loads(result.rows("verdicts", "post_id")[0]["evidence"])
    assert (first["line"], first["deleted_last_seen"]) == (3, SEEN)
    assert second == {
        **{"file": "week1.csv", "line": 4, "mid": "m1", "retweeted_status_mid": "m0", "uid": "u1"},
        **{"created_at": "2012-01-01 00:30:00", "deleted_last_seen": "2012-01-05 08:00:00"},
        "permission_denied": "True",
    }


@pytest.mark.parametrize(
    ("faulty", "reason"),
    [
        (row("m2", "05:01.2"), "unreadable deleted_last_seen"),
        (row("m2", "1970-01-01 00:00:00"), "unreadable deleted_last_seen"),
        (row("m2", "", "maybe"), "unreadable permission_denied"),
        (row("m2", SEEN, created=""), "missing date"),
    ],
    ids=["cut", "placeholder", "flag", "shifted"],
)
def test_a_doubtful_mark_is_neither_a_deletion_nor_a_standing_post(weibo, faulty, reason):
    result = weibo(HEADER + row("m1") + faulty + row("m2"))
    assert (result.values("post_id"), deletions(result)) == (["m1"], [])
    assert result.set_aside() == [
        ("week1.csv, line 3", reason),
        ("week1.csv, line 4", "same id as a row with a doubtful deletion mark"),
    ]
    assert "Deletions may be missing" in result.batch.seal.note


def test_undecodable_text_is_kept_but_an_undecodable_id_is_not(weibo):
    result = weibo((HEADER + row("m1", SEEN, text="好?") + row("m?")).encode().replace(b"?", b"\xff"))
    assert result.values("post_id", "text") == [("m1", "好\ufffd")]
    assert deletions(result) == [("m1", "unknown", SEEN_AT)]
    assert result.dropped() == {"set aside: undecodable text": 1}
    assert result.batch.manifest.parameters["undecodable_lines"] == [2]


def as_json_lines(table):
    rows = csv.DictReader(io.StringIO(table))
    return "\n".join(json.dumps({name: cell or None for name, cell in row.items()}) for row in rows)


FORMS = {
    "week1.zip": zipped(**{"week1": TABLE, "__MACOSX/._week1": "x"}),
    "week1.csv.gz": gzip.compress(TABLE.encode()),
    "unicode.txt": TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "padded.csv": TABLE.replace(",", " ; "),
    "week1.jsonl": as_json_lines(TABLE),
}


@pytest.mark.parametrize("file", FORMS)
def test_a_file_saved_again_gives_the_same_rows(weibo, file):
    result = weibo(FORMS[file], file)
    assert result.values("post_id", "text") == [(f"m{n}", "你好") for n in range(1, 5)]
    assert deletions(result) == DELETIONS


def test_a_json_field_that_is_always_null_is_still_a_column(weibo):
    assert deletions(weibo(as_json_lines(HEADER + row("m2", SEEN)), "week1.jsonl")) == DELETIONS[:1]


REFUSED = {
    "cut-times.csv": (HEADER + row("m1", "05:01.2") * 3, "line 2: '05:01.2' and most other marks"),
    "legacy.csv": (TABLE.encode("gb18030"), "line 2: .*--encoding"),
    "renamed.csv": (TABLE.replace("permission_denied", "blocked"), "--column permission_denied=HEADER"),
    "two.zip": (zipped(week1=TABLE, week2=TABLE), "holds 2 files"),
    "cut.zip": (zipped(week1=TABLE)[:-30], "is cut short"),
}


@pytest.mark.parametrize("file", REFUSED)
def test_a_doubtful_file_is_refused(weibo, file):
    content, message = REFUSED[file]
    with pytest.raises(InputError, match=f"{file}.*{message}"):
        weibo(content, file)


def test_import_posts_points_to_import_weiboscope(staged):
    with pytest.raises(InputError, match="crowdtrace import weiboscope"):
        staged(TABLE)


def test_a_repost_names_its_original_and_keeps_the_other_columns(weibo):
    [(quoted_id, attributes)] = weibo(HEADER + row("m1")).values("quoted_id", "attributes")
    assert quoted_id == "m0"
    assert json.loads(attributes) == {"retweeted_uid": "u0", "source": "新浪微博", "image": "0", "geo": None}
