import pytest

from tests.faults.damage import zeroed
from tests.support import post_row, stage
from tests.web.pages import hold, rows


@pytest.mark.parametrize("name", ["manifest.json", "sealed.json", "rows/posts.parquet"])
def test_a_damaged_batch_and_a_damaged_ledger_break_no_page(client, home, name):
    held, damaged = hold(home), stage(home, posts=[post_row(1)])
    assert client.get("overview").status_code == 200
    for file in (damaged.path / name, home.path / "ledger.sqlite"):
        file.write_bytes(zeroed(file.read_bytes()))
    assert [row[0] for row in rows(client.get("quality"), "batches")] == ["Held"]
    for page in ("overview", f"quality/{held.id}"):
        assert client.get(page).status_code == 200
    assert "is set aside" in client.get(f"quality/{damaged.id}").text
