"""A list and a starter pack on Bluesky's own software, as the accounts of a source."""

import pytest

from crowdtrace.platforms.bluesky import connector
from tests.simulation import harvest
from tests.support import configure, query

pytestmark = pytest.mark.servers


def test_a_list_and_a_starter_pack_are_followed_as_their_members_change(bluesky, home, monkeypatch):
    monkeypatch.setattr(connector, "_PAGE_SIZE", 5)
    owner = bluesky.account()
    # More than the sample of 12 that a starter pack shows.
    *packed, late = people = [bluesky.account() for _ in range(14)]
    listed = packed[:3]
    posts = {person.id: bluesky.post(person) for person in (owner, *people)}
    (list_id, _), (list_of_pack, pack_id) = bluesky.list_and_pack(owner), bluesky.list_and_pack(owner)
    entries = [bluesky.add_to_list(list_id, person) for person in listed]
    in_pack = [bluesky.add_to_list(list_of_pack, person) for person in packed]
    bluesky.settle()
    addresses = {
        "list": f"https://bsky.app/profile/{owner.handle}/lists/{list_id.rpartition('/')[2]}",
        "pack": f"https://bsky.app/starter-pack/{owner.handle}/{pack_id.rpartition('/')[2]}",
    }
    sources = [
        bluesky.source(name=name, accounts=[address], plc_url=bluesky.plc_url)
        for name, address in addresses.items()
    ]
    configure(home, sources=sources, allow_private_addresses=True)

    def members(list_id):
        sql = "SELECT account_id FROM list_members JOIN lists USING (list) WHERE is_member AND list_id = ?"
        return {row[0] for row in query(home, sql, [list_id])}

    def readings():
        return {
            row[0]: row[1:] for row in query(home, "SELECT list_id, state, listed, advertised FROM lists")
        }

    harvest(home)
    assert (members(list_id), members(list_of_pack)) == ({p.id for p in listed}, {p.id for p in packed})
    assert readings() == {list_id: ("whole", 3, 3), list_of_pack: ("whole", 13, 13)}
    assert dict(query(home, "SELECT account_id, post_id FROM posts")) == {p.id: posts[p.id] for p in packed}

    bluesky.take_off_list(entries[0])
    bluesky.add_to_list(list_id, late)
    # Both go from the pack's pages, and only the owner's records tell which was taken off.
    bluesky.take_off_list(in_pack[5])
    bluesky.suspend(packed[6], hours=24)
    bluesky.settle()
    harvest(home)
    assert readings() == {list_id: ("whole", 3, 3), list_of_pack: ("short", 11, 12)}
    assert members(list_id) == {listed[1].id, listed[2].id, late.id}
    assert members(list_of_pack) == {person.id for person in packed} - {packed[5].id}
    assert query(home, "SELECT post_id FROM posts WHERE account_id = ?", [late.id]) == [(posts[late.id],)]
