from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.home import Home
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.journal import Entry, Journal
from tests.support import post_row


@settings(max_examples=8)
@given(texts=st.lists(st.text(), min_size=2, max_size=5), cut=st.integers(1, 100))
def test_a_line_cut_by_a_kill_is_ignored_and_all_text_survives(tmp_path_factory, texts, cut):
    with Batch.planning(Home(tmp_path_factory.mktemp("home")), "harvest", source="s", run_id="r") as batch:
        pass
    entries = [Entry({"posts": [post_row(number, text=text)]}) for number, text in enumerate(texts)]
    with Journal(batch) as journal:
        for entry in entries:
            journal.append(entry)
    batch.journal_file.write_bytes(batch.journal_file.read_bytes()[:-cut])
    with Journal(batch) as journal:
        assert [row["text"] for row in journal.saved("posts")] == texts[:-1]
        journal.append(entries[-1])
        journal.write_rows()
    with batch.connect() as con:
        assert con.execute("SELECT list(text ORDER BY post_id) FROM posts").fetchone() == (texts,)
