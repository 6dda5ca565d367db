from xml.sax.saxutils import quoteattr

import pytest

from crowdtrace.core.errors import InputError

DATE = 'CreationDate="2020-01-01T10:00:00.000"'
POSTS = f"""<posts>
<row Id="1" PostTypeId="1" {DATE} Score="-2" Title="Why?" Body="&lt;p&gt;" AnswerCount="1" CommentCount="1"/>
<row Id="2" PostTypeId="2" ParentId="1" {DATE} Score="4" OwnerUserId="7"/>
<row Id="3" PostTypeId="5" {DATE}/>
<row Id="4" PostTypeId="2" ParentId="99" {DATE}/>
<row Id="5" PostTypeId="1" CreationDate="never"/>
</posts>"""
COMMENTS = f"""<comments>
<row Id="1" PostId="1" {DATE} UserId="-1"/>
<row Id="2" PostId="2" {DATE} UserId="8"/>
<row Id="3" PostId="4" {DATE} UserId="8"/>
</comments>"""


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "tea").mkdir()
    (folder / "Posts.xml").write_text(POSTS)
    (folder / "Comments.xml").write_text(COMMENTS)
    return folder


def test_answers_and_comments_hang_from_their_question(staged, site):
    result = staged(site, kind="stackexchange")
    fields = ("account_id", "post_id", "text", "like_count", "comment_count")
    assert result.values(*fields) == [("tea", "1", "Why?\n\n<p>", 0, 2)]
    assert [
        (row["post_id"], row["comment_id"], row["parent_id"], row["depth"], row["author_id"])
        for row in result.rows("comments", "comment_id")
    ] == [
        ("1", "answer-2", "1", 1, "7"),
        ("1", "comment-1", "1", 1, None),
        ("1", "comment-2", "answer-2", 2, "8"),
    ]
    assert result.dropped() == {
        "neither a question nor an answer": 1,
        "answer to a question that is not in the dump": 1,
        "comment on no question or answer in the dump": 1,
        "set aside: unreadable date": 1,
    }
    assert result.set_aside() == [("Posts.xml, line 6", "unreadable date")]


@pytest.mark.parametrize(
    ("posts", "message"),
    [
        (POSTS[:-30], "line 6: the XML is damaged or cut short"),
        (f'<!DOCTYPE posts [<!ENTITY a "b">]>{POSTS}', "line 1: a DOCTYPE"),
        ("<a>" * 11, "line 1: elements are nested more than 10 deep"),
    ],
    ids=["cut", "entity", "deep"],
)
def test_damaged_xml_is_refused(staged, site, posts, message):
    (site / "Posts.xml").write_text(posts)
    with pytest.raises(InputError, match=f"Posts.xml, {message}"):
        staged(site, kind="stackexchange")


def test_a_dump_needs_its_comments(staged, site):
    (site / "Comments.xml").unlink()
    with pytest.raises(InputError, match=r"has no Comments\.xml"):
        staged(site, kind="stackexchange")


def test_a_body_is_stored_as_readable_text(staged, site):
    body = (
        '<p>Is <a href="https://tea.example/?a=1&amp;b=2" rel="nofollow"><em>this</em></a> 5 &lt; 6?</p>\n\n'
        "<ul>\n<li>caf&eacute;<br>\nnoir</li>\n<li><code>&lt;b&gt;&amp;amp;</code></li>\n</ul>\n<!-- note -->"
        '<p><img alt="pot" src="https://tea.example/pot.png"> '
        '<a href="https://tea.example">https://tea.example</a></p>\n'
    )
    (site / "Posts.xml").write_text(POSTS.replace('"&lt;p&gt;"', quoteattr(body)))
    assert staged(site, kind="stackexchange").values("text") == [
        "Why?\n\nIs this (https://tea.example/?a=1&b=2) 5 < 6?\n\n- café\nnoir\n- <b>&amp;\n\n"
        "[image: https://tea.example/pot.png] https://tea.example"
    ]
