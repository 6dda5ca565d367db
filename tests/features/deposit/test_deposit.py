"""The deposit of a home that has a name planted wherever a user or a server can put one."""

import csv
import io
import json
import re
from contextlib import suppress
from zipfile import ZipFile

import frictionless
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.core.home import Home
from crowdtrace.core.setting_types import JETSTREAM
from crowdtrace.features.deposit.attributes import Attributes
from crowdtrace.sandbox.server import Sandbox
from crowdtrace.sandbox.world import World
from crowdtrace.store.connection import writing
from crowdtrace.store.tables import public_tables
from tests.exports.files import command, export, read
from tests.features.deletions.watching import Watching
from tests.simulation import crawl, days_ago, harvest
from tests.support import configure, query
from tests.web.pages import text
from tests.web.watched import SECRETS

# Every planted name and every withdrawn word has this in it.
PLANTED = "zq"
ACCOUNTS = """handle,party,region,zqcontact,follows
zqana.test,Green,North,zqana@mail.test,Zqben Quist
zqben.test,Green,South,Ring zqprivate,nobody
zqcy.test,Blue,North,,nobody
zqdee.test,Blue,North,,nobody
zqtypo.test,Red,North,,nobody
"""
AWKWARD = ['=1+1, "quoted"\nand # a line', "\x00;\t|'", "long " * 30_000]


class Deposit:
    def __init__(self, file, said=""):
        self.file, self.said = file, said
        with ZipFile(file) as archive:
            self.files = {name: archive.read(name).decode() for name in archive.namelist()}
        self.methods = self.files["METHODS.md"]

    def rows(self, table):
        csv.field_size_limit(10**7)
        return list(csv.DictReader(io.StringIO(self.files[f"data/{table}.csv"], newline="")))

    def holding(self, *secrets):
        """The files that have one of them, each with the place."""
        pattern = re.compile(f"(?i).{{0,60}}({'|'.join(map(re.escape, secrets))}).{{0,60}}")
        lowered = [secret.lower() for secret in secrets]
        return {
            name: pattern.search(name + content)[0]
            for name, content in self.files.items()
            if any(secret in (name + content).lower() for secret in lowered)
        }

    def faults(self):
        return frictionless.validate(str(self.file)).flatten(["type", "message"])


def deposit(home, folder, *options):
    return Deposit(folder / "deposit.zip", command(home, "deposit", "--to", folder / "deposit.zip", *options))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home, world = Home(tmp_path_factory.mktemp("zqhome")), World()
    ana, ben, cy, dee, other, fan = map(
        world.person, [f"zq{n}.test" for n in ["ana", "ben", "cy", "dee", "other", "fan"]]
    )
    ana.name, ben.name = "Zqana Lind", "Zqben Quist"
    for author in (ana, ben, cy, dee, other):
        world.post(author, "An old post", days_ago(6))
    popular = world.post(ana, "Ask @zqben.test or Zqben Quist", days_ago(4))
    popular.likes = [(person, popular.created_at) for person in (fan, ben, cy)]
    world.post(fan, "Well said, Zqana Lind", days_ago(3.5), popular)
    world.post(ben, "Too young to crawl", days_ago(0.5)).likes = [(fan, days_ago(0.5))]
    regretted = world.post(ana, "These words are zqwithdrawn for good", days_ago(3))
    world.post(ben, "She wrote: These words are zqwithdrawn for good", days_ago(2.5))
    world.post(ana, "A newer post", days_ago(2))
    (home.path / "zqlist.csv").write_text(ACCOUNTS)
    suite = {"type": "expect_column_values_to_not_be_in_set", "severity": "warning"}
    suite |= {"kwargs": {"column": "handle", "value_set": ["zqana.test"]}, "meta": {"notes": "zqnote"}}
    (home.folder("expectations") / "accounts.json").write_text(json.dumps({"expectations": [suite]}))
    with Sandbox(world) as sandbox:
        server = {**sandbox.settings, "requests_per_second": 5000}
        listed = {"accounts_file": "zqlist.csv", "topics": ["zqtopic", "#zqtag"], "requests_per_day": 500}
        listed |= {"watch": False, "stream_url": f"ws{sandbox.url.removeprefix('http')}{JETSTREAM}"}
        sources = [{"name": "Zqsource", **listed}, {"name": "zqsecond", "accounts": [other.handle]}]
        others = {"contact": "zqme@mail.test", "quality": {"set_aside_rows": {"severity": "blocking"}}}
        configure(home, sources=[server | source for source in sources], **others)
        harvest(home)
        world.delete(regretted)
        harvest(home, source="zqsource")
        crawl(home, source="zqsource", requests=100)
    with (home.path / "zqfile.csv").open("w", newline="") as file:
        rows = [[n, "zqimported", "2020-01-02", words, "zqcell"] for n, words in enumerate(AWKWARD)]
        rows.append([9, "zqimported", "zqdate", "zqaside", ""])
        csv.writer(file).writerows([["post_id", "account_id", "created_at", "text", "zqcolumn"], *rows])
    with suppress(CrowdtraceError):
        command(home, "import", "posts", home.path / "zqfile.csv", "--platform", "forum")
    [(held,)] = query(home, "SELECT batch_id FROM batches WHERE state = 'held'")
    command(home, "batches", "release", held, "--reason", "zqreason")
    command(home, "network", "zqnetwork", "--of", "likes")
    with writing(home) as con:
        con.execute("UPDATE batches SET note = 'zqnote', decided_by = 'zquser', run_id = 'zqrun'")
        con.execute(
            """INSERT INTO internal.closed_gaps BY NAME SELECT platform, account_id, now() AS started_at,
            now() AS ended_at, 'zqgap' AS reason, now() AS observed_at, batch_id FROM accounts"""
        )
    return home


@pytest.fixture(scope="module")
def whole(study, tmp_path_factory):
    chosen = ["--attribute", "Party", "--attribute", "region", "--attribute", "follows"]
    return deposit(study, tmp_path_factory.mktemp("whole"), *chosen)


@pytest.fixture(scope="module")
def one_source(study, tmp_path_factory):
    return deposit(study, tmp_path_factory.mktemp("source"), "--source", "ZQSOURCE")


def test_it_passes_the_validator_which_would_notice_a_change(whole, one_source, tmp_path):
    assert whole.faults() == one_source.faults() == []
    with ZipFile(tmp_path / "changed.zip", "w") as changed:
        for name, content in one_source.files.items():
            changed.writestr(name, content.replace("True", "Yes!") if name == "data/batches.csv" else content)
    assert {kind for kind, _ in Deposit(tmp_path / "changed.zip").faults()} == {"hash-count", "type-error"}


def test_it_holds_no_planted_name_and_no_withdrawn_text(study, whole, one_source):
    stored = " ".join(str(query(study, f"FROM {table}")) for table in public_tables()).lower()
    words = "source list topic tag file column cell aside reason network note user gap withdrawn private typo"
    assert [word for word in words.split() if PLANTED + word not in stored] == []
    ids = [row[0] for row in query(study, "SELECT account_id FROM accounts UNION SELECT user_id FROM likes")]
    for made in (whole, one_source):
        assert made.holding(PLANTED, "127.0.0.1", *ids) == {}


def test_it_has_every_row_of_every_table_as_the_shared_export_does(study, whole, tmp_path):
    counts = {table: query(study, f"SELECT count(*) FROM {table}")[0][0] for table in public_tables()}
    deposited = {table: len(whole.rows(table)) for table in counts if f"data/{table}.csv" in whole.files}
    assert deposited == {table: count for table, count in counts.items() if count}
    exported = read(export(study, "posts", tmp_path / "posts.csv", "--share"))
    assert sorted(map(str, whole.rows("posts"))) == sorted(map(str, exported))
    assert {"'" + AWKWARD[0], "She wrote: [withheld]"} <= {row["text"] for row in whole.rows("posts")}
    accounts = [row["account_id"] for row in whole.rows("accounts") if row["platform"] == "bluesky"]
    assert accounts == sorted(accounts)


def test_the_codebook_describes_every_column(whole):
    for resource in json.loads(whole.files["datapackage.json"])["resources"]:
        for field in resource.get("schema", {}).get("fields", []):
            section = whole.files["CODEBOOK.md"].partition(f"## {resource['name']}\n")[2].partition("## ")[0]
            assert f"| `{field['name']}` | {field['type']} | {field['description']} |" in section
    assert "Not shared: `display_name`, `carried_from`, `attributes`." in whole.files["CODEBOOK.md"]
    assert "`co_mentions`" in whole.files["CODEBOOK.md"].partition("Tables with no rows")[2]


def test_a_source_has_only_its_own_rows(one_source):
    sizes = {
        table: len(one_source.rows(table)) for table in ("accounts", "source_accounts", "posts", "likes")
    }
    assert sizes == {"accounts": 4, "source_accounts": 5, "posts": 9, "likes": 3}
    assert {"data/nodes.csv", "data/account_attributes.csv"} & one_source.files.keys() == set()
    assert len({row["source"] for row in one_source.rows("batches")}) == 1
    described = json.loads(one_source.files["description.json"])
    assert {row["stage"] for row in described["sources"]} == {"harvest", "crawl"}
    assert (len(described["gaps"]["accounts_not_read"]), len(described["gaps"]["not_watched"])) == (1, 4)


def test_the_settings_are_those_that_were_used_without_their_words(one_source):
    used = {
        row["setting"]: (row["value"], row["entries"])
        for row in one_source.rows("collection_settings")
        if row["stage"] == "crawl"
    }
    assert [used[name][0] for name in ("requests", "requests_per_day", "rank_by")] == ["100", "500", "likes"]
    assert (used["topics"], used["accounts_file"]) == (("", "2"), ("", ""))


def test_the_methods_say_what_the_data_shows(whole, one_source):
    for sentence in (
        "All of this data is simulated",
        "It holds 9 posts of 4 accounts on Bluesky",
        "At one time or another, the study named 5 accounts; 1 could not be read at the last attempt.",
        "crawled for 1 post, taken in order of likes, and for 1 in full.",
        "covers 80% of the 5 likes and comments",
        "It left 1 post uncrawled",
        "watched no account for deletions",
        "The text of 1 post is withheld",
    ):
        assert sentence in one_source.methods
    assert not re.search("imported|graph|released|polled", one_source.methods)
    for sentence in (
        "Part of this data is simulated",
        "3 came from imported files",
        "1 link graph",
        "released",
    ):
        assert sentence in whole.methods
    assert all("simulated" in said for said in (whole.said, whole.files["README.md"]))


def test_a_watch_and_its_verdicts(watched_home, tmp_path):
    made = deposit(watched_home, tmp_path)
    assert (made.faults(), made.holding(*SECRETS, "council", "week1", "First wording")) == ([], {})
    for sentence in (
        "7 posts as deleted: 2 confirmed as removed by moderators, 2 presumed removed by moderators, "
        "1 confirmed as deleted by the author and 2 gone for an unknown cause.",
        "For 1 of them, that rests on an imported file.",
        "1 came back and 1 had no verdict",
        "1 gap that ended, of 5.0 account-hours",
    ):
        assert sentence in made.methods


def test_streams_and_topics(home, sandbox, world, paper, tmp_path):
    watch = Watching(home, sandbox)
    watch.post(paper)
    watch.stream(paper, name="zqsource", topics=["#ferry", "Zqnamed Person"])
    watch.say(world.person("zqstays.test"), "").write("Late again", tags=["ferry"])
    gone = [watch.say(world.person("zqleaves.test"), "I met Zqnamed Person"), watch.say(paper, "A zqslip")]
    watch.wait(hours=1)
    for post in gone:
        world.delete(post)
    watch.round()
    watch.round()
    made = deposit(home, tmp_path, "--source", "zqsource")
    assert (made.faults(), made.holding(PLANTED, "127.0.0.1", paper.did)) == ([], {})
    assert (len(made.rows("topic_posts")), len(made.rows("posts"))) == (2, 4)
    assert {row["kind"] for row in made.rows("stream_periods")} >= {"accounts", "topics"}
    for sentence in (
        "2 topics brought in 2 posts",
        "The words of 1 of them were dropped",
        "event stream, which does, covered 1 account for 1.",
        "topics were read from the event stream, which covered them for 1.",
        "2 posts as deleted: 2 confirmed as deleted by the author.",
        "the exact time of 2 of the deletions",
    ):
        assert sentence in made.methods
    assert "may have lost events" not in made.methods


def test_only_the_chosen_attributes_are_in_it_and_lone_ones_are_warned_of(whole):
    values = [(row["attribute"], row["value"]) for row in whole.rows("account_attributes")]
    assert sorted(value for name, value in values if name == "party") == ["Blue", "Blue", "Green", "Green"]
    assert {name for name, _ in values} == {"party", "region", "follows"}
    assert {row["account_id"] for row in whole.rows("account_attributes")} < {
        row["account_id"] for row in whole.rows("accounts")
    }
    assert "'region' singles out 1 account, as no other has the same value: 'South'" in whole.said
    assert "'party' singles" not in whole.said
    assert "For 1 account, the attribute 'follows' holds a name" in whole.said


@given(st.lists(st.tuples(*[st.sampled_from(["a", "b", None])] * 2), max_size=8))
def test_there_is_a_warning_exactly_when_some_account_is_like_no_other(rows):
    values = {name: {("p", str(n)): row[name == "y"] for n, row in enumerate(rows)} for name in "xy"}
    given_ones = {name: {a: value for a, value in of.items() if value} for name, of in values.items()}
    counts = re.findall(r"out (\d+) account", " ".join(Attributes(given_ones).warnings()))
    lone = sum(rows.count(row) == 1 for row in rows if any(row))
    assert max(map(int, counts), default=0) <= lone <= sum(map(int, counts))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.csv", [], "must end in .zip"),
        ("none/a.zip", [], "There is no folder"),
        (
            "a.zip",
            ["--source", "zqnetwork"],
            "no data of a source named 'zqnetwork'. It has data of: Zqsource",
        ),
        ("a.zip", ["--source", "zqsecond", "--attribute", "party"], "No deposited account has the attribute"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(study, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        command(study, "deposit", "--to", tmp_path / name, *options)
    assert list(tmp_path.iterdir()) == []


def test_an_empty_home_has_nothing_to_deposit(home, tmp_path):
    with pytest.raises(InputError, match="nothing to deposit"):
        deposit(home, tmp_path)


def test_the_page_warns_before_it_gives_the_file(client, tab, study, monkeypatch, tmp_path):
    monkeypatch.setenv("CROWDTRACE_HOME", str(study.path))
    refused = client.get("deposit/download", params={"source": "zqsecond", "attribute": "party"})
    assert (refused.status_code, "No deposited account has" in text(refused)) == (400, True)
    told = client.get("deposit/download", params={"attribute": "follows"})
    assert "'follows' holds a name or an address, and was replaced by a pseudonym" in text(told)
    tab.goto("deposit")
    tab.get_by_label("Source").select_option("Zqsource")
    tab.get_by_role("checkbox", name="region").check()
    tab.get_by_role("button", name="Download the deposit").click()
    assert "'region' singles out 1 account" in tab.get_by_role("alert").inner_text()
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download with these attributes").click()
    assert download.value.suggested_filename == "deposit-simulated.zip"
    download.value.save_as(tmp_path / "deposit.zip")
    made = Deposit(tmp_path / "deposit.zip")
    assert (len(made.rows("account_attributes")), len(made.rows("posts")), made.holding(PLANTED)) == (
        4,
        9,
        {},
    )
