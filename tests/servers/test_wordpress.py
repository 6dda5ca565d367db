import pytest

from tests.servers.wordpress import free_url, running_mariadb, running_wordpress
from tests.support import cli, configure, query

pytestmark = pytest.mark.servers


def test_blogrolls_are_found_in_the_side_bar_and_in_the_opml_file(home, tmp_path):
    one, two, closed = free_url(), free_url(), free_url()
    home = configure(home, allow_private_addresses=True)
    with (
        running_mariadb(tmp_path) as socket,
        running_wordpress(tmp_path / "one", socket, one, [f"{two}/hello-world", closed], side_bar=True),
        running_wordpress(tmp_path / "two", socket, two, [one], side_bar=False),
    ):
        cli(home, "webcrawl", one, "--name", "all", "--blogrolls", "--delay", "0")
        cli(home, "webcrawl", one, "--name", "bars", "--blogrolls", "--delay", "0", "--exclude", "opml")
    one, two, closed = (url.removeprefix("http://") for url in (one, two, closed))
    links = "SELECT source, target, ranked FROM links WHERE graph = ?"
    assert set(query(home, links, ["bars"])) == {(one, two, True), (one, closed, False)}
    assert set(query(home, links, ["all"])) == {(one, two, True), (one, closed, False), (two, one, True)}
    assert query(home, "SELECT DISTINCT wordpress FROM web_pages WHERE outcome = 'page'") == [
        ("generator tag",)
    ]
