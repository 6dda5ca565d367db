"""The other columns of an accounts file: kept, usable on the pages, and never shared unasked."""

import json

from tests.features.deletions.watching import Watching
from tests.simulation import add_post, follow, harvest
from tests.support import cli, query
from tests.web.pages import part, rows

MARKUP = "<b>Reds</b>"


def stored(home):
    found = query(home, "SELECT handle, attributes FROM accounts WHERE attributes IS NOT NULL")
    return {handle: json.loads(attributes) for handle, attributes in found}


def test_attributes_are_kept_and_filter_and_group(home, sandbox, world, paper, client, tmp_path):
    ana, bo, cy, di, _ = everyone = [world.person(f"{name}.test") for name in ("ana", "bo", "cy", "di", "ed")]
    for likes, person in enumerate(everyone, 1):
        add_post(world, person, days=0.5, likes=likes).reposts = 10 * likes
    made, file = world.list_of(paper, bo, cy, di), home.path / "panel.csv"
    table = f"handle,party,seat\nana.test,Greens,Kiel\nbo.test,Greens,\n{made.uri},{MARKUP},\ned.test,,\n"
    follow(home, sandbox, accounts_file=file.name, watch=True)
    file.write_text(table)
    harvest(home)
    reds = {"cy.test": {"party": MARKUP}, "di.test": {"party": MARKUP}}
    assert stored(home) == {
        "ana.test": {"party": "Greens", "seat": "Kiel"},
        "bo.test": {"party": "Greens"},
        **reds,
    }

    page = client.get("posts", params={"group": "party"})
    assert rows(page, "groups") == [
        [MARKUP, "2", "2", "7", "0", "70"],
        ["Greens", "2", "2", "3", "0", "30"],
        ["Not given", "1", "1", "5", "0", "50"],
    ]
    assert MARKUP not in page.text
    assert part(page, "posts").count("badge group series-") == 4
    greens = {"attribute": "party=Greens", "group": "seat"}
    assert [row[3] for row in rows(client.get("posts", params=greens), "posts")] == ["2", "1"]
    page = client.get("trending", params={**greens, "min_followers": 0})
    assert rows(page, "groups") == [["Kiel", "1", "1", "10"], ["Not given", "1", "1", "20"]]

    # The watch takes up a corrected file too, even for an account that is away.
    watch = Watching(home, sandbox)
    watch.follow(accounts_file=file.name)
    add_post(world, bo)
    watch.round()
    file.write_text(table.replace("Greens,Kiel", "Blues,"))
    ana.active = False
    world.delete(bo.posts[0])
    watch.round()
    assert stored(home) == {"ana.test": {"party": "Blues"}, "bo.test": {"party": "Greens"}, **reds}
    page = client.get("deletions/rates", params={"among": "stored", "group": "party"})
    assert {row[0]: row[1:4] for row in rows(page, "groups")}["Greens"] == ["2", "1", "50%"]
    for party, is_there in (("Greens", True), ("Blues", False)):
        page = client.get("deletions", params={"attribute": f"party={party}"})
        assert ("deletions/post?" in page.text) == is_there

    for path in (
        "posts/export?table=posts",
        "trending/export?min_followers=0",
        "deletions/export?table=deletions",
    ):
        asked = "&attribute=party%3DGreens&group=party&format=parquet&contents=shared"
        assert b"Greens" not in client.get(path + asked).raise_for_status().content
    for name, arguments in (("plain", ()), ("shared", ("--share",))):
        (folder := tmp_path / name).mkdir()
        cli(home, "export", "accounts", "--to", folder / "accounts.csv", *arguments)
        assert any("Greens" in file.read_text() for file in folder.iterdir()) == (name == "plain")
