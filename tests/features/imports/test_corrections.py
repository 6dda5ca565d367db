from tests.features.imports.importing import run_import
from tests.support import NOON, query


def test_importing_again_with_the_same_time_corrects_the_rows(home, tmp_path):
    file = tmp_path / "posts.csv"
    file.write_text("id,date,hearts,eyes\n1,2024-01-01 12:00,5,9000\n")
    run_import(home, "posts", file, observed_at=NOON, columns={"like_count": "eyes"})
    run_import(
        home, "posts", file, observed_at=NOON, columns={"like_count": "hearts"}, timezone="Asia/Bangkok"
    )
    assert query(home, "SELECT like_count, hour(created_at) FROM posts") == [(5, 5)]
    assert query(home, "SELECT like_count FROM post_counts") == [(5,)]


def test_the_newest_snapshot_of_a_post_is_kept_and_half_an_emoji_is_replaced(home, tmp_path):
    file = tmp_path / "posts.jsonl"
    row = r'{"id": "1", "created_at": "2024-01-01", "text": "cut \ud83d", "likes": %d, "observed_at": "%s"}'
    file.write_text("\n".join([row % (5, "2024-01-02"), row % (900, "2024-03-01"), row % (7, "2024-01-03")]))
    run_import(home, "posts", file)
    assert query(home, "SELECT text, like_count FROM posts") == [("cut \ufffd", 900)]
