"""Every way out of the store gives exactly the secrets that the visibility rule allows."""

import io
from urllib.parse import urlencode
from zipfile import ZipFile

import pytest

from crowdtrace.core.home import Home
from crowdtrace.web.toolkit.navigation import all_pages
from tests.alerts.receivers import Webhook
from tests.exports.files import TABLE_FORMATS, all_text, command, export
from tests.platforms.stage import TOKEN_VARIABLE
from tests.privacy.planted import OPTED_OUT, PLATFORMS, STANDING, WITHDRAWN, Study, running, secrets_in
from tests.support import query

pytestmark = pytest.mark.slow

NOT_IN_POSTS = {"comment", "retracted", "shycomment", "alt", "shyalt", "draft", "shydraft"}
TABS = ("rates", "terms", "gaps", "events", "reposts", "edits", "labels")
DOWNLOADS = {
    "posts": ("posts", "comments", "likes", "post_media"),
    "deletions": ("deletions", "account_events", "repost_removals", "post_edits"),
    "quality": ("batches", "set_aside"),
    "overview": ("accounts",),
    "trending": ("posts",),
}


@pytest.fixture(scope="module", params=PLATFORMS)
def study(request, tmp_path_factory):
    with running(request.param) as stage, Webhook() as webhook, pytest.MonkeyPatch.context() as patch:
        patch.setenv(TOKEN_VARIABLE, stage.token or "")
        patch.setenv("HOOK_URL", webhook.url)
        return Study(Home(tmp_path_factory.mktemp("home")), stage).play(webhook)


@pytest.fixture
def home(study):
    return study.home


def assert_gives(study, outputs, allowed):
    """No output has another secret, and together they have all of these."""
    found = {name: secrets_in(text) for name, text in outputs.items()}
    assert {name: kinds - allowed for name, kinds in found.items() if kinds - allowed} == {}
    assert set().union(*found.values()) == allowed & study.kinds


def names_the_shy_fan(study, outputs):
    """The ids of their comments stay, and on Bluesky those contain their own."""
    fan = study.shy_fan
    cleaned = {name: text.replace(study.ids.get("shycomment", "\0"), "") for name, text in outputs.items()}
    return [name for name, text in cleaned.items() if study.has_opt_outs and fan.handle in text]


def post_keys(study):
    posts = query(study.home, "SELECT platform, account_id, post_id FROM posts WHERE text != 'Filler'")
    return [urlencode(dict(zip(("platform", "account", "post"), post, strict=True))) for post in posts]


def test_the_store_holds_every_secret(study):
    tables = ("posts", "comments", "post_media", "post_versions")
    outputs = {table: command(study.home, "sql", f"FROM {table}", "--format", "json") for table in tables}
    assert_gives(study, outputs, STANDING | WITHDRAWN | OPTED_OUT)
    set_aside = secrets_in(str(query(study.home, "SELECT record FROM set_aside")))
    assert set_aside >= {"deleted", "shydeleted"} & study.kinds


@pytest.mark.parametrize(("reveal", "allowed"), [("no", STANDING), ("yes", STANDING | WITHDRAWN)])
def test_pages(study, client, reveal, allowed):
    with_raw_copies = "stage = 'verdicts' OR batch_id IN (SELECT batch_id FROM set_aside)"
    addresses = [
        *(f"{page.slug}?" for page in all_pages()),
        *(f"deletions/{tab}?" for tab in TABS),
        "deletions?show=all&q=zq",
        "deletions?show=all&q=zq&comments=yes",
        *(f"{page}/post?{key}" for key in post_keys(study) for page in ("posts", "deletions")),
        *(f"quality/{row[0]}?" for row in query(study.home, f"FROM batches WHERE {with_raw_copies}")),
    ]
    pages = {at: client.get(f"{at}&reveal={reveal}").raise_for_status().text for at in addresses}
    assert_gives(study, pages, allowed)
    # The Overview says whom to erase.
    assert set(names_the_shy_fan(study, pages)) <= {"overview?"}
    assert [at for at, page in pages.items() if "From the imported file" in page] == []
    reports = " ".join(page for at, page in pages.items() if at.startswith("quality/"))
    assert ("deleted" in secrets_in(reports)) == (reveal == "yes")


def test_evidence_files(study, client):
    files = {
        key: ZipFile(io.BytesIO(client.get(f"deletions/evidence?{key}").content)) for key in post_keys(study)
    }
    outputs = {key: str([file.read(name) for name in file.namelist()]) for key, file in files.items()}
    assert_gives(study, outputs, (STANDING | WITHDRAWN) - {"comment", "retracted"})


def test_saved_images(study, client):
    saved = query(study.home, "SELECT account_id, post_id FROM saved_images WHERE state = 'saved'")
    served = {
        (post_id, reveal)
        for account, post_id in saved
        for reveal in ("no", "yes")
        if client.get(
            "deletions/image",
            params={"platform": study.platform, "account": account, "post": post_id, "position": 1}
            | {"reveal": reveal},
        ).is_success
    }
    # Only the sandbox serves images.
    assert (len(saved), served) == (
        (2, {(study.ids["deleted"], "yes")}) if study.platform == "bluesky" else (0, set())
    )


@pytest.mark.parametrize(("flags", "allowed"), [([], STANDING), (["--reveal"], STANDING | WITHDRAWN)])
def test_search(study, flags, allowed):
    outputs = {
        f: command(study.home, "search", "zq", "--format", f, *flags) for f in ("table", "csv", "json")
    }
    assert_gives(study, outputs, allowed - NOT_IN_POSTS)
    assert outputs["json"].count('"post_id"') == len(study.kinds - NOT_IN_POSTS)
    assert ("--reveal shows such text" in outputs["table"]) == (not flags)


def test_alerts(study):
    removed = {"deleted", "moderated", "unexplained", "overtaken"}
    assert_gives(study, {"plain": study.alerts["plain"]}, removed & STANDING)
    assert_gives(study, {"asking": study.alerts["asking"]}, removed)
    assert not study.has_opt_outs or study.ids["shydeleted"] in study.alerts["asking"]


def test_exports(study, tmp_path):
    def exported(what, ending, *flags):
        return all_text(export(study.home, what, tmp_path / f"out.{ending}", *flags))

    texts = "text|alt_text|old_text|evidence|record|problem|user_handle"
    listed = f"""SELECT DISTINCT table_name FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal
        AND regexp_full_match(column_name, '{texts}')"""
    tables = [t for (t,) in query(study.home, listed) if query(study.home, f"FROM {t} LIMIT 1")]
    subjects = [(table, "jsonl") for table in tables] + [("posts", ending) for ending in TABLE_FORMATS]
    subjects += [
        ("SELECT 'x' || text AS renamed FROM main.posts UNION ALL SELECT text FROM comments", "csv"),
        (f"network:{study.unwatched.id}", "gexf"),
    ]
    plain = {subject: exported(*subject) for subject in subjects}
    assert_gives(study, plain, STANDING | WITHDRAWN)
    assert names_the_shy_fan(study, plain) == []
    telling = [subject for subject, text in plain.items() if secrets_in(text)]
    assert_gives(study, {subject: exported(*subject, "--share") for subject in telling}, STANDING)


def test_the_deposit(study, tmp_path):
    command(study.home, "deposit", "--to", tmp_path / "deposit.zip")
    with ZipFile(tmp_path / "deposit.zip") as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    assert_gives(study, files, STANDING)
    people = (study.watched, study.leaver, study.shy, study.unwatched, study.fan, study.shy_fan)
    assert [name for name, text in files.items() if any(person.handle in text for person in people)] == []


@pytest.mark.parametrize(
    ("contents", "allowed"), [("everything", STANDING | WITHDRAWN), ("shared", STANDING)]
)
def test_downloads(study, client, contents, allowed):
    addresses = [f"{page}/export?table={t}&show=all" for page, tables in DOWNLOADS.items() for t in tables]
    discussed = {"platform": study.platform, "account": study.unwatched.id, "post": study.ids["discussed"]}
    addresses.append(f"posts/post/export?table=comments&{urlencode(discussed)}")
    files = {}
    for address in addresses:
        reply = client.get(f"{address}&format=jsonl.zip&contents={contents}").raise_for_status()
        with ZipFile(io.BytesIO(reply.content)) as archive:
            files[address] = b" ".join(map(archive.read, archive.namelist())).decode()
    assert_gives(study, files, allowed)
    assert names_the_shy_fan(study, files) == []
