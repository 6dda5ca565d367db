"""The checks of imported posts and graphs."""

from crowdtrace.features.links import LINKS_HAVE_NODES
from crowdtrace.features.posts import OF_POSTS
from crowdtrace.pipeline.check import Check, expect
from crowdtrace.pipeline.checks import ALWAYS, FAULTY, NOTHING_SET_ASIDE, faulty_share

COMMENTS_HAVE_POSTS = Check(
    "comments_have_posts",
    "Comments whose post is not in the batch",
    "SELECT count(*) FROM comments ANTI JOIN posts USING (platform, account_id, post_id)",
)
TEXT_INTACT = Check(
    "text_replaced",
    "Posts kept with replacement characters, which stand for text that could not be decoded",
    (expect("posts", "first_replaced_character", "to_be_null", "nullif(strpos(text, chr(65533)), 0)"),),
    severity="warning",
)
TEXT_PRESENT = Check(
    "text_present",
    "Posts from a known tool's file that gave no text at all (`--column text=` imports it without)",
    "SELECT if(count(text) = 0, count(*), 0) FROM posts",
    needs=("expects_text",),
)
# No tool writes such a line, and one line can be a whole page of posts. So a small file gets no leeway.
LINES_INTACT = Check(
    "lines_damaged",
    "Share of a known tool's records that are not JSON",
    f"""SELECT count(*) / ({FAULTY} + (SELECT count(input_row) FROM posts) + (SELECT count(*) FROM reposts))
    FROM set_aside WHERE reason = 'not a JSON object' HAVING count(*) > 0""",
    threshold=0.05,
    unit="share",
    needs=("known_tool",),
)
GRAPH_ROWS_READ = faulty_share(
    "unreadable_share",
    "Share of a graph file's records that were set aside as faulty",
    "((SELECT count(*) FROM edition_links) + (SELECT coalesce(sum(records), 0) FROM dropped_records))",
)

IMPORT = (*OF_POSTS, COMMENTS_HAVE_POSTS, TEXT_INTACT, TEXT_PRESENT, LINES_INTACT)
GRAPH = (*ALWAYS, LINKS_HAVE_NODES, GRAPH_ROWS_READ, NOTHING_SET_ASIDE)
