"""What `--share` finds in other people's text: names, mentions, and copies of words that were taken back."""

import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.home import Home
from tests.exports.files import export, read
from tests.support import post_row
from tests.web.pages import publish
from tests.web.watched import account, at, verdict


def decomposed(text):
    return unicodedata.normalize("NFD", text)


NAMES = [
    *("李明", "张伟🌸", "明", "今天", "김민수", "ケン", "ゆき", "Ян", "Will", "ສົມສັກ", "かずこ"),
    *("José Weiß", "İlkay Öz", "Sinéad O'Brien", "Ana Quill :verified: (she/her)", "-龍見", "Νίκος"),
]
DELETED = [
    "我辞职了",
    "I quit",
    "转发微博",
    "哈哈哈哈哈哈",
    "Long day at the office. The mayor took bribes. Thanks. More on that tomorrow, if I am still here!",
    "今天开了一整天的会。局长收了钱！明天再说，别转发，大家早点休息吧",
    "@pal.example.org I met Dr. Okafor twice. It went badly #clinic",
    "他们封了路https://example.org/a",
    "Меня вчера уволили. Подробности будут позже, когда я поговорю с юристом и всё обдумаю",
]
EDITS = [
    (
        "The ferry leaves at noon from the old pier by the market. My boss is a crook. Bring a coat.",
        "The ferry leaves at noon from the old pier by the market. Bring a coat.",
    ),
    ("Doors open at six so ask Petra for the keys and come early", "Doors open at six so come early"),
    ("Teh vote is today", "The vote is today"),
    ("会议改到周五，王总被带走了", "会议改到周五"),
    # A post that has been edited itself is no excuse for quoting what another's edit removed.
    ("He wrote that My boss is a crook", "He once wrote that My boss is a crook"),
]
CHANGED = {
    "我昨天见到李明了": "我昨天见到[name]了",
    "张伟来了": "[name]来了",
    "김민수가 왔다": "[name]가 왔다",
    decomposed("김민수는") + "!": "[name]" + decomposed("는!"),
    "昨日ケンとゆきちゃんが来た": "昨日[name]と[name]が来た",
    decomposed("かずこ") + "と": "[name]と",
    "ເຫັນສົມສັກແລ້ວ": "ເຫັນ[name]ແລ້ວ",
    "Это Ян сказал": "Это [name] сказал",
    decomposed("JOSÉ WEISS") + " and ilkay öz": "[name] and [name]",
    "Sinéad O’Brien, ΝΊΚΟΣ and Ana Qu\xadill": "[name], [name] and [name]",
    "Thanks @Ana Quill!": "Thanks @anon!",
    "好//@-龍見:对": "好//@anon:对",
    "@_-阿强- 你看": "@anon 你看",
    "﹫جوادی\u200cزاده و @שָׁלוֹם": "@anon و @anon",
    "Write to josé@mail.example": "Write to anon",
    "他说我辞职了，真的吗": "他说[withheld]，真的吗",
    "She posted “I quit” and left": "She posted “[withheld]” and left",
    "She posted 'i quit!' and left": "She posted '[withheld]' and left",
    "Her last words: I quit.": "Her last words: [withheld].",
    "So THE MAYOR TOOK BRIBES, they say": "So [withheld], they say",
    "听说局长收了钱吗": "听说[withheld]吗",
    "他还说「别转发」": "他还说「[withheld]」",
    "Why say I met Dr. Okafor twice?": "Why say [withheld]?",
    'And "it went badly", I hear': 'And "[withheld]", I hear',
    "听说他们封了路": "听说[withheld]",
    "Пишет, что меня вчера уволили": "Пишет, что [withheld]",
    "Wow, my boss is a crook, he said": "Wow, [withheld], he said",
    "It said to ask Petra for the keys and I did": "It said to [withheld] I did",
    "原文有王总被带走了": "原文有[withheld]",
}
UNCHANGED = [
    "今天天气不错，明天见",
    "ケンカした。ゆきが降る",
    "I will go in январь",
    "I quit smoking. Thanks. Meet me @ noon - or at -5",
    "转发微博",
    "哈哈哈哈哈哈",
    "The vote is today",
    "RT: The ferry leaves at noon from the old pier by the market. Bring a coat.",
]


def shared(folder, texts, names=(), deleted=(), edits=()):
    """The shared form of the texts, and then of the edited posts, with every pseudonym as "anon"."""
    home = Home(folder / "home")
    if edits:
        publish(home, name="watch", posts=[post_row(f"e{n}", text=old) for n, (old, _) in enumerate(edits)])
    posts = [post_row(f"t{n}", text=text, like_count=n) for n, text in enumerate(texts)]
    posts += [
        post_row(f"e{n}", text=new, like_count=len(texts) + n, observed_at=at(1))
        for n, (_, new) in enumerate(edits)
    ]
    publish(
        home,
        name="watch",
        accounts=[account(handle="writer"), *(account(f"p{n}", display_name=x) for n, x in enumerate(names))],
        posts=[*posts, *(post_row(f"d{n}", text=text) for n, text in enumerate(deleted))],
        verdicts=[verdict(f"d{n}", "author") for n in range(len(deleted))],
    )
    rows = read(export(home, "FROM posts ORDER BY like_count", folder / "out.jsonl", "--share"))
    return [re.sub(r"anon_[0-9a-f]{20}", "anon", row["text"]) for row in rows if not row["withheld"]]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    texts = [*CHANGED, *UNCHANGED]
    found = shared(tmp_path_factory.mktemp("texts"), texts, NAMES, DELETED, EDITS)
    return dict(zip([*texts, *(new for _, new in EDITS)], found, strict=True))


@pytest.mark.parametrize("text", CHANGED)
def test_names_mentions_and_copies_are_replaced(outcome, text):
    assert outcome[text] == CHANGED[text]


@pytest.mark.parametrize("text", [*UNCHANGED, *(new for _, new in EDITS[:-1])])
def test_ordinary_text_and_what_an_edit_left_standing_stay(outcome, text):
    assert outcome[text] == text


def test_an_edited_post_that_quotes_what_another_edit_removed_loses_the_quotation(outcome):
    assert outcome[EDITS[-1][1]] == "He once wrote that [withheld]"


@settings(max_examples=5)
@given(st.lists(st.tuples(st.integers(4, 14), st.booleans()), min_size=2, max_size=8), st.booleans())
def test_exactly_the_sentences_that_were_taken_back_are_withheld(tmp_path_factory, shapes, chinese):
    def word(number):
        return chr(0x5000 + number) if chinese else f"wörd{number}"

    space, stop = ("", "。") if chinese else (" ", ". ")
    sentences = [space.join(word(20 * n + i) for i in range(size)) for n, (size, _) in enumerate(shapes)]
    kept = [sentence for sentence, (_, stays) in zip(sentences, shapes, strict=True) if stays]
    edit = (stop.join(sentences), stop.join([*kept, "Edited"]))
    quotes = [f"See {decomposed(sentence).upper()} there" for sentence in sentences]
    expected = [q if s in kept else "See [withheld] there" for q, s in zip(quotes, sentences, strict=True)]
    assert shared(tmp_path_factory.mktemp("edit"), quotes, edits=[edit]) == [*expected, edit[1]]
