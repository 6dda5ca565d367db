import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.people.graph.lists import lists_of
from tests.features.people.stores import edge_weights, graph_of, mention, store
from tests.support import configure


def lists_from(tmp_path, **files):
    return lists_of(configure(Home(tmp_path), collections=[{"name": "news", **files}]), "news")


def aliases(tmp_path, text, encoding="utf-8"):
    (tmp_path / "aliases.txt").write_bytes(text.encode(encoding))
    return lists_from(tmp_path, aliases_file="aliases.txt").aliases


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# Ours\nObama = Barack Obama\n\nSégolène → Ségolène Royal  # of France\n", "utf-8"),
        ("Obama -> Barack  Obama\r\nSe\u0301gole\u0300ne => Ségolène Royal", "utf-8-sig"),
        ("Obama\tBarack Obama\nSégolène\tSégolène Royal\n", "utf-16"),
        ('"Obama", "Barack Obama",\nSégolène,Ségolène Royal,\n,,\n', "utf-8"),
        (
            "sep=;\nOur list;;\nName;Note;Alias\nBarack Obama;;Obama\nSégolène Royal;née 1953;Ségolène\n",
            "cp1252",
        ),
        (
            "from,to\nOBAMA,Barack Obama\nobama,barack obama\nSégolène,Ségolène Royal\n"
            "Barack Obama,Barack Obama",
            "utf-8",
        ),
    ],
)
def test_aliases_are_read_as_people_save_them(tmp_path, text, encoding):
    assert aliases(tmp_path, text, encoding) == {
        **dict.fromkeys(("obama", "barack obama"), "Barack Obama"),
        **dict.fromkeys(("ségolène", "ségolène royal"), "Ségolène Royal"),
    }


def test_chains_are_followed_and_a_cell_may_hold_several_aliases(tmp_path):
    assert aliases(tmp_path, "Barry; BO = Obama\nObama = Barack Obama") == dict.fromkeys(
        ("barry", "bo", "obama", "barack obama"), "Barack Obama"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = B\nB = C\nC = a", r"circle: A → B \(line 1\), B → C \(line 2\), C → a \(line 3\)"),
        ("Clinton = Bill Clinton\n\nClinton = Hillary Clinton", "'Bill Clinton' on line 1 .* on line 3"),
        ("Obama = Barack Obama\nMcCain", "line 2: 'McCain' is not two names"),
        ("Barack Obama,Obama,Barry", "line 1: .* is not two names"),
        ("alias,name\nObama,", "line 2: give one name"),
    ],
)
def test_faulty_aliases_get_a_message(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        aliases(tmp_path, text)


def test_a_list_may_be_empty_but_not_missing(tmp_path):
    assert aliases(tmp_path, "# None yet\n") == {}
    assert lists_from(tmp_path, stop_file="aliases.txt").stopped == set()
    with pytest.raises(InputError, match=r"Cannot read .*none\.txt"):
        lists_from(tmp_path, stop_file="none.txt")


def test_lists_apply_to_what_is_stored_and_edits_at_once(home):
    mentions = [
        mention("Obama", "John McCain", "2008-05-01", sentence="One sentence, in two documents."),
        mention("Barack Obama", "John McCain", "2008-05-02", sentence="One sentence, in two documents."),
        mention("McCain", "OBAMA", "2008-05-03"),
        mention("Obama", "Barack Obama", "2008-05-04"),
        mention("Obama", "Fannie Mae", "2008-05-05"),
        mention("Fannie", "McCain", "2008-05-06"),
    ]
    store(home, mentions)
    configure(home, collections=[{"name": "News", "aliases_file": "aliases.txt", "stop_file": "stop.csv"}])
    (home.path / "aliases.txt").write_text("Obama = Barack Obama\nMcCain = John McCain\nFannie = Fannie Mae")
    (home.path / "stop.csv").write_text("name,why\nfannie mae,a bank\n")
    for asked in ({}, {"person": ["Barack Obama"]}, {"person": ["John McCain"], "contacts": True}):
        assert edge_weights(graph_of(home, **asked).static) == {("Barack Obama", "John McCain"): 2}
    (home.path / "stop.csv").write_text("John McCain\n")
    assert edge_weights(graph_of(home).static) == {("Barack Obama", "Fannie Mae"): 1}
