"""`network` gives the graph that was planted, and keeps to the rules of privacy."""

import json
import random
import shutil
from collections import Counter
from datetime import timedelta

import networkx as nx
import pytest

import crowdtrace
from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.links.options import RankOptions
from crowdtrace.features.links.stages import RANK
from crowdtrace.features.networks.options import NetworkOptions
from crowdtrace.features.networks.stages import STAGES
from crowdtrace.pipeline.runner import run_command
from crowdtrace.sandbox.server import Sandbox
from crowdtrace.sandbox.world import World
from crowdtrace.store.connection import writing
from tests.privacy.erasing.traces import erase, traces
from tests.simulation import crawl, days_ago, follow
from tests.support import NOON, cli, planned, post_row, query
from tests.web.pages import publish, text


def build(home, name="net", **options):
    return " ".join(run_command(Home(home.path), STAGES, NetworkOptions(name=name, **options)))


def staged(home, **options):
    """The links and the note of a network that is planned, which spares the gate and the ranking."""
    [batch] = planned(home, STAGES[0], NetworkOptions(name="trial", **options))
    with batch.connect(only=["edition_links"]) as con:
        found = con.execute("SELECT (source, target), weight FROM edition_links").fetchall()
    note = batch.seal.note
    batch.discard()
    return dict(found), note


def between_others(acts):
    return Counter((actor.did, author.did) for actor, author in acts if actor is not author)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Eight simulated accounts and an outsider act at random. Gives the home, and who acted on whom."""
    rng, world = random.Random(4), World()
    people = [world.person(f"member{number}.test") for number in range(8)]
    outsider = world.person("outsider.test")
    originals = [world.post(person, "Words", days_ago(9)) for person in (*people, *people, outsider)]
    acts = {kind: [] for kind in ("reposts", "quotes", "replies", "likes", "mentions")}
    for person in people:
        for post in rng.sample(originals, 6):
            world.repost(person, post, days_ago(rng.choice([3, 6])))
            acts["reposts"].append((person, post.author))
        for post in rng.sample(originals, 3):
            named = rng.sample([*people, outsider], 2)
            world.quote(person, "", days_ago(5), post).write("Look at this", [], [], named)
            acts["mentions"] += [(person, other) for other in named]
            acts["quotes"].append((person, post.author))
        for post in rng.sample(originals[:-1], 2):
            parent = rng.choice([post, *post.thread()])
            reply = world.post(person, "A reply", days_ago(4), parent)
            liked, fan = rng.choice([post, reply]), world.person(f"fan-of-{person.handle}")
            liked.likes.append((fan, days_ago(3)))
            acts["replies"].append((person, parent.author))
            acts["likes"].append((fan, liked.author))
    # Strangers' reposts are counted, and are in no feed that is read.
    originals[0].reposts += 25
    home = Home(tmp_path_factory.mktemp("planted"))
    with Sandbox(world) as sandbox:
        follow(home, sandbox, *people, include_replies=True)
        crawl(home)
    return home, acts, people


@pytest.mark.parametrize("kind", ["quotes", "replies", "likes", "mentions"])
def test_the_graph_is_the_planted_one(planted, kind):
    home, acts, _ = planted
    links, note = staged(home, of=kind, source="NEWS")
    assert links == between_others(acts[kind])
    assert ("is unknown" if kind == "mentions" else "It rests on 100.0%") in note


def test_dates_choose_by_when_someone_acted(planted):
    home, _, people = planted
    recent = [(p, post.author) for p in people for post, at in p.reposts if at > days_ago(4)]
    links, note = staged(home, of="reposts", since=days_ago(4))
    assert links == between_others(recent)
    assert f"{48 - len(recent)} outside the period" in note


def test_the_command_publishes_a_ranked_graph_with_its_share(planted, home, client, tmp_path):
    shutil.copytree(planted[0].path, home.path, dirs_exist_ok=True)
    reposts, people = planted[1]["reposts"], planted[2]
    with writing(home) as con:
        for number, person in enumerate(people):
            attributes = {"party": "AB"[number % 2], "born": str(1960 + number), "zip": f"0{number}"}
            attributes |= {"share": number / 4, "Community": "x", "member_id": str(number), "blank": None}
            con.execute(
                "UPDATE accounts SET attributes = ? WHERE account_id = ?",
                [json.dumps(attributes), person.did],
            )
    said = cli(home, "network", "Amplifiers", "--of", "reposts").stdout
    assert dict(query(home, "SELECT (source, target), weight FROM links")) == between_others(reposts)
    handles = {person.did: person.handle for pair in reposts for person in pair}
    assert dict(query(home, "SELECT node, label FROM nodes")) == handles
    covered = sum(author in people for _, author in reposts)
    share = f"{covered} of {covered + 25}"
    assert share in said
    assert "Grouped by party" in said
    page = text(client.get("links"))
    assert all(words in page for words in (share, "Accounts ranked", "member0.test", "Simulated"))

    for ending, read in (("gexf", nx.read_gexf), ("graphml", nx.read_graphml)):
        done = cli(home, "export", "links:amplifiers", "--to", tmp_path / f"a.{ending}")
        assert share in done.stdout + done.stderr
        node = read(tmp_path / f"a.{ending}").nodes[people[1].did]
        expected = {"party": "B", "born": 1961, "zip": "01", "share": 0.25, "member_id": "1"}
        assert {name: (node[name], type(node[name])) for name in expected} == {
            name: (value, type(value)) for name, value in expected.items()
        }
        assert node["imported Community"] == "x"
    cli(home, "export", "links:amplifiers", "--share", "--to", tmp_path / "shared.graphml")
    assert not any("born" in node for node in nx.read_graphml(tmp_path / "shared.graphml").nodes.values())
    assert "amplifiers" not in (tmp_path / "shared.graphml").read_text().lower()
    (tmp_path / "edges.csv").write_text("source,target\na,b\n")
    refused = cli(home, "import", "graph", tmp_path / "edges.csv", "--name", "amplifiers", check=False)
    assert "name of a network" in refused.stderr


ANA, BEN, CAT, DAN = "7000001", "7000002", "7000003", "7000004"


def row(account, post, **fields):
    return {"platform": "weibo", "account_id": account, "post_id": post, "observed_at": NOON, **fields}


def account(account_id, handle=None, **fields):
    return {"platform": "weibo", "account_id": account_id, "handle": handle, "observed_at": NOON, **fields}


@pytest.fixture
def numbered(home):
    """A store whose people are numbers, which name nobody outside their platform."""
    publish(
        home,
        accounts=[account(ANA, "ana_w"), account(BEN, "ben_w")],
        posts=[
            post_row("1", platform="weibo", account_id=ANA, like_count=4),
            post_row("2", platform="weibo", account_id=BEN, like_count=1, quoted_id="1"),
            post_row("3", platform="weibo", account_id=BEN, like_count=0, quoted_id="unseen"),
            post_row("1", platform="twitter", account_id="other", like_count=1),
        ],
        likes=[
            *(row(ANA, "1", user_id=user, user_handle=f"user{user}") for user in (BEN, CAT, DAN)),
            row(BEN, "2", user_id=CAT),
            row("other", "1", platform="twitter", user_id=ANA),
        ],
        reposts=[row(ANA, "1", user_id=user) for user in (BEN, CAT)],
        post_mentions=[
            row(BEN, "2", handle="ANA_W"),
            row(BEN, "2", handle="Stranger"),
            row(BEN, "3", user_id=CAT),
            row(ANA, "1", user_id=DAN),
        ],
    )
    return home


def test_what_is_missing_or_unknown_is_counted_and_left_out(numbered):
    assert staged(numbered, of="quotes") == (
        {(BEN, ANA): 1},
        "Built from 1 quote: 2 accounts and 1 link. What share of all quotes it rests on is unknown, "
        "as the stored posts have no count of quotes. Left out: 1 by or with someone unknown.",
    )
    with writing(numbered) as con:
        con.execute(
            f"""UPDATE likes SET missing_at = now() WHERE user_id = '{DAN}';
            UPDATE reposts SET missing_at = now() WHERE user_id = '{CAT}';
            UPDATE posts SET missing_at = now() WHERE post_id = '3';
            UPDATE post_mentions SET is_current = user_id IS DISTINCT FROM '{DAN}'"""
        )
    links, note = staged(numbered, of="likes")
    ana = f"weibo/{ANA}"
    assert links == {(BEN, ana): 1, (CAT, ana): 1, (CAT, BEN): 1, (f"twitter/{ANA}", "other"): 1}
    assert "66.6% of the likes that the stored posts advertise: 4 of 6. Left out: 1 undone" in note
    assert staged(numbered, of="reposts")[0] == {(BEN, ANA): 1}
    assert staged(numbered, of="mentions")[0] == {(BEN, ANA): 1, (BEN, "stranger"): 1}
    with pytest.raises(InputError, match="has no replies"):
        staged(numbered, of="replies")
    with pytest.raises(InputError, match=r"no source 'typo'\. Sources: test"):
        staged(numbered, of="likes", source="typo")
    with pytest.raises(InputError, match="outside the period"):
        staged(numbered, of="likes", until=NOON - timedelta(days=1))


def test_a_later_opt_out_or_erasure_takes_a_person_out_of_the_graph(numbered, client, tmp_path):
    home = numbered
    build(home, of="likes")
    assert CAT in client.get("links").text
    publish(home, accounts=[account(CAT, opted_out=True, observed_at=NOON + timedelta(days=1))])
    page = client.get("links")
    assert CAT not in page.text
    assert "1 account that opted out" in text(page)
    assert client.get("links/node", params={"graph": "net", "node": CAT}).status_code == 404
    graph = crowdtrace.graph("links:net", home=home.path)
    assert (CAT in graph, graph.number_of_edges()) == (False, 3)
    everything = "SELECT concat(n, l, s) AS whole FROM nodes n, links l, node_scores s"
    cli(home, "export", everything, "--to", tmp_path / "all.csv")
    exported = (tmp_path / "all.csv").read_text()
    assert (CAT in exported, DAN in exported) == (False, True)
    cli(home, "export", "links", "--share", "--to", tmp_path / "links.jsonl")
    shared = [json.loads(line) for line in (tmp_path / "links.jsonl").read_text().splitlines()]
    assert sum(link["source"] is None for link in shared) == 2
    assert "Ranked 5 nodes and 3 links" in " ".join(run_command(home, [RANK], RankOptions(graph="net")))
    assert "2 by or with someone who has opted out" in staged(home, of="likes")[1]

    erase(home, DAN, "weibo")
    assert traces(home, DAN) == set()
    erase(home, ANA, "weibo")
    assert query(home, "SELECT source, target FROM links WHERE source != ?", [CAT]) == [
        (f"twitter/{ANA}", "other")
    ]
    assert client.get("links").status_code == 200
