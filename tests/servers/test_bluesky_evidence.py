"""Evidence files from Bluesky's own PDS, DID directory and Ozone."""

import json

import pytest

from crowdtrace.core.home import Home
from crowdtrace.features.deletions import WatchOptions
from crowdtrace.features.deletions.evidence.archive import MismatchError, pack
from crowdtrace.features.deletions.evidence.verify import verify
from crowdtrace.features.deletions.stages import run_round
from tests.features.deletions.evidence.forging import files_of, said, unnoticed_changes
from tests.servers.bluesky import running_bluesky
from tests.support import cli, configure

pytestmark = pytest.mark.servers

TEXTS = {"deleted": "Café 🦋 regretted", "removed": "Taken down 北京"}


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """The files, from a network of their own, which is stopped before any test reads them."""
    home, folder = Home(tmp_path_factory.mktemp("home")), tmp_path_factory.mktemp("sent")
    with running_bluesky() as bluesky:
        author = bluesky.account()
        for number in range(8):
            bluesky.post(author, f"Post {number}")
        deleted = bluesky.post(author, TEXTS["deleted"], images=["A harbour"])
        removed = bluesky.post(author, TEXTS["removed"])
        servers = {"base_url": bluesky.url, "plc_url": bluesky.plc_url, "labeler": bluesky.labeler_did}
        source = {"name": "real", "accounts": [author.handle], "watch": True, "save_proofs": True}
        configure(
            home, allow_private_addresses=True, sources=[{**source, **servers, "requests_per_second": 100}]
        )
        bluesky.settle()
        list(run_round(Home(home.path), WatchOptions(poll_all=True)))
        bluesky.delete(deleted), bluesky.take_down(removed), bluesky.settle()
        list(run_round(Home(home.path), WatchOptions(poll_all=True)))
        for name, post in {"deleted": deleted, "removed": removed}.items():
            assert "cannot prove" not in cli(home, "evidence", post, "--to", folder / f"{name}.zip").stdout
    return {name: folder / f"{name}.zip" for name in TEXTS}


def test_the_files_verify_with_the_servers_stopped(sent, home):
    for name, file in sent.items():
        proved = cli(home, "verify", file).stdout.partition("\nResting on the word")[0]
        assert f"> {TEXTS[name]}" in proved
        assert "Signed, but" not in proved
    deleted, removed = (said(file.read_bytes())["proved"] for file in sent.values())
    assert "So the post was deleted" in deleted
    assert 'signed the label "!takedown" on the post' in removed
    assert "labels/1.json names the hash of the text" in removed
    record = json.loads(files_of(sent["deleted"].read_bytes())["record.json"])
    assert record["embed"]["images"][0]["image"]["ref"]["$link"].startswith("bafkrei")


@pytest.mark.parametrize("name", TEXTS)
def test_any_changed_byte_of_a_record_a_proof_or_a_label_fails_even_with_the_rest_mended(sent, name):
    files = files_of(sent[name].read_bytes())
    signed = [file for file in files if file.startswith(("record", "proofs", "labels"))]
    assert len(signed) >= 3
    assert {file: unnoticed_changes(files, file) for file in signed} == dict.fromkeys(signed, [])  # noqa: RUF024


def test_the_command_exits_with_1_on_a_changed_label_and_prints_nothing_as_proved(sent, home, tmp_path):
    files = files_of(sent["removed"].read_bytes())
    files["labels/1.json"] = files["labels/1.json"].replace(b"!takedown", b"!takedowm")
    (tmp_path / "changed.zip").write_bytes(pack(files))
    done = cli(home, "verify", tmp_path / "changed.zip", check=False)
    assert (done.returncode, done.stdout, "labels/1.json is not valid" in done.stderr) == (1, "", True)


def test_the_labelers_document_cannot_stand_in_for_the_authors(sent):
    files = files_of(sent["removed"].read_bytes())
    own, other = (json.loads(files[f"identities/{number}.json"]) for number in (1, 2))
    with pytest.raises(MismatchError, match="not signed with the account's key"):
        verify(pack({**files, "identities/1.json": json.dumps({**other, "id": own["id"]}).encode()}))
