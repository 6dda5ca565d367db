"""The ways in which people name accounts. None may be lost without a word."""

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.core.settings import Source
from crowdtrace.platforms import accounts
from crowdtrace.platforms.accounts import accounts_of, named_by
from crowdtrace.platforms.bluesky.connector import Bluesky
from crowdtrace.platforms.registry import CONNECTORS

ANA, BO, CY = "ana.bsky.social", "bo.example.org", "cy.bsky.social"
DID = "did:plc:" + "abc234" * 4


@pytest.fixture
def read(home):
    def read(content, **settings):
        file = home.folder("lists") / "accounts.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return accounts_of(Source(name="news", accounts_file="lists/accounts.csv", **settings), home)

    return read


@pytest.mark.parametrize(
    ("typed", "account"),
    [
        (ANA, ANA),
        (" @Ana.Bsky.Social\u00a0", ANA),
        (f"\u202a@{ANA}\u202c", ANA),
        (f"https://bsky.app/profile/{ANA}", ANA),
        (f"bsky.app/profile/{ANA}/?ref=share", ANA),
        (f"https://bsky.app/profile/{ANA}/post/3k", ANA),
        (f"https://{ANA}/", ANA),
        (DID.upper(), DID),
        (f"at://{DID}/app.bsky.feed.post/3k", DID),
        (f"https://bsky.app/profile/{DID.replace(':', '%3A')}", DID),
        ("did:web:example.org", "did:web:example.org"),
    ],
)
def test_an_account_has_one_spelling(typed, account):
    assert Bluesky.parse_account(typed) == account


@pytest.mark.parametrize(
    "typed",
    [
        *("", "@", "ana", "ana@example.org", "ana..social", "1.5", "did:plc:", "a" * 300 + ".org"),
        *("https://bsky.app/profile/", "https://example.org", f"{ANA} bsky.app/profile/{BO}"),
    ],
)
def test_what_names_no_single_account_is_refused(typed):
    with pytest.raises(InputError, match="is not a handle"):
        Bluesky.parse_account(typed)


LISTS = {
    "one a line": f"{ANA}\n\n@{BO}\r\nhttps://bsky.app/profile/{CY}\r{ANA}",
    "on one line": f"{ANA}, {BO}, {CY}",
    "with spaces between": f"@{ANA} @{BO}\n{CY}",
    "ragged": f"{ANA}\n{BO};{CY}",
    "comments": f'# Newsrooms, 2026\n{ANA}  # daily, "big"\n#old.bsky.social\n{BO}\n{CY}',
    "header": f"Name,Bluesky handle\nAna,{ANA}\nBo,{BO}\nCy,{CY}",
    "title": f"Our panel,\n,\nHandle,Website\n{ANA},ana.org\n{BO},\n{CY},cy.org",
    "no header": f"Ana\t{ANA}\nBo\t{BO}\nCy\t{CY}",
    "decimal commas": f"handle;a;b\n{ANA};1,5;a, b, c, d\n{BO};2,5;a, b, c, d\n{CY};3,5;a, b, c, d",
    "quoted": f'"name", "handle"\n"Ana, ""A""\nSmith", "{ANA}"\n"Bo", "{BO}"\n"Cy", "{CY}"',
    "hash signs": f"#\tname\thandle\n#1\tWard # 4\t{ANA}\n#2\t#news\t{BO}\n#3\t#\t{CY}",
    "either column": f"handle,url\n{ANA},\n,https://bsky.app/profile/{BO}\n{CY},",
    "more than the header": f"handle\n{ANA},{BO}\n{CY}",
    "two in a cell": f'name,handle\nAna,"{ANA}, {BO}"\nCy,{CY}',
}


@pytest.mark.parametrize("layout", LISTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_layout_gives_the_same_accounts(read, layout, encoding):
    assert read(LISTS[layout].encode(encoding)) == [ANA, BO, CY]


def test_names_in_a_windows_encoding_do_no_harm(read):
    assert read(f"name;handle\nZoë Müller;{ANA}\nJosé Peña;{BO}\n".encode("cp1252")) == [ANA, BO]


def test_the_settings_and_the_file_add_up(read):
    assert read(f"{BO}\n{CY}", accounts=[f"@{ANA}, {BO}", " "]) == [ANA, BO, CY]


def test_an_id_is_preferred_to_a_handle(read):
    assert read(f"handle,did\n{ANA},{DID}\n{BO},") == [DID, BO]


@pytest.mark.parametrize(
    ("content", "mistyped"),
    [
        (f"{ANA}\nbo", "bo"),
        (f"{ANA}, bo", "bo"),
        (f"{ANA}\n#2 {BO}", f"#2 {BO}"),
        (f"name,handle\nAna,{ANA}\nBo,bo at bsky", "bo at bsky"),
        (f"name,handle\nAna,{ANA}\nBo,", "Bo"),
    ],
)
def test_a_mistyped_account_is_kept_for_the_harvest_to_report(read, content, mistyped):
    assert read(content) == [ANA, mistyped]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (f"bo\n{ANA}", "line 1: 'bo' is taken for a heading"),
        (f"Handle 1,Handle 2\n{ANA},{BO}", "column 2 ('Handle 2') may hold accounts too"),
        (f"{ANA},bo\n{ANA},cy", "only column 1 is taken"),
    ],
)
def test_what_is_passed_over_gets_a_warning(read, caplog, content, warning):
    assert read(content) == [ANA]
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds nothing that is a handle"),
        ("ana\nbo", "holds nothing that is a handle"),
        (f"Ana,{ANA},ana.org\nBo,{BO},bo.org", "columns 2 and 3 could both be"),
        (f'handle,note\n{ANA},"open\n{BO},\n{CY},', "line 2: .*quotation marks"),
        (b"PK\x03\x04" + bytes(range(256)) * 4, "is not text"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_or_oversized_file_is_refused(read, home, monkeypatch):
    with pytest.raises(InputError, match=r"Cannot read the accounts file .*absent\.txt"):
        accounts_of(Source(name="news", accounts_file="absent.txt"), home)
    monkeypatch.setattr(accounts, "MAX_FILE_BYTES", 5)
    with pytest.raises(InputError, match="is larger than"):
        read(ANA)


@pytest.mark.parametrize(
    ("typed", "collection"),
    [
        (f"https://bsky.app/profile/{ANA.upper()}/lists/3kMps?ref=x", "list"),
        (f"\u202aat://{ANA}/app.bsky.graph.list/3kMps", "list"),
        (f"bsky.app/starter-pack/{ANA}/3kMps/", "starterpack"),
        (f"https://bsky.app/start/{ANA}/3kMps", "starterpack"),
    ],
)
def test_a_list_has_one_spelling_and_is_not_its_owner(home, typed, collection):
    named = named_by(Source(name="news", accounts=[typed, BO]), home)
    assert (named.accounts, named.lists) == ([BO], [f"at://{ANA}/app.bsky.graph.{collection}/3kMps"])
    assert Bluesky.parse_list(named.lists[0]) == named.lists[0]
    with pytest.raises(InputError):
        Bluesky.parse_account(typed)


@pytest.mark.parametrize(
    ("platform", "typed"),
    [
        *(
            ("bluesky", f"bsky.app/profile/{ANA}/{rest}")
            for rest in ("feed/news", "lists", "follows", "post/3k/quotes")
        ),
        ("bluesky", f"at://{DID}/app.bsky.feed.generator/news"),
        ("bluesky", "https://go.bsky.app/AbCdEf"),
        *(
            ("mastodon", f"https://example.social/{rest}")
            for rest in ("@ana/following", "@ana/tagged/a", "lists/1")
        ),
        *(
            ("facebook", f"facebook.com/{rest}")
            for rest in ("search/top?q=a", "marketplace/1", "cnn/followers")
        ),
        *(("weibo", f"https://weibo.com/{rest}") for rest in ("p/100808123456789", "1691474322/fans")),
    ],
)
def test_an_address_of_something_else_is_never_taken_for_an_account(platform, typed):
    assert CONNECTORS[platform].parse_list(typed) is None
    with pytest.raises(InputError, match=r"is not |is a short link"):
        CONNECTORS[platform].parse_account(typed)


def test_every_other_column_is_an_attribute(read, home):
    read(f"handle,did,party,,party\n{ANA},,Greens,a,b\n{ANA},,Reds,,\n{BO},{DID},,,")
    named = named_by(Source(name="news", accounts=[CY], accounts_file="lists/accounts.csv"), home)
    assert named.attributes == {ANA: {"party": "Greens; Reds", "column 4": "a", "party 5": "b"}, DID: {}}
