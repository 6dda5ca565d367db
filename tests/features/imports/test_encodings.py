import gzip

import pytest

from crowdtrace.core.errors import InputError

TEXTS = ["Gerhard Schröder grüßt die Bürger", "Für Köln – und für München"]
TABLE = "id,text,date\n" + "".join(f"{n},{text},2021-01-01\n" for n, text in enumerate(TEXTS))


def test_a_table_from_excel_is_read_and_its_encoding_noted(staged):
    result = staged(gzip.compress(TABLE.encode("cp1252")), "posts.csv.gz")
    assert result.values("text") == TEXTS
    assert "read as cp1252, which gives 'Schröder'" in result.batch.seal.note


def test_a_doubtful_table_is_refused_and_the_remedy_works(staged):
    joined = TABLE.encode("cp1252") + "2,café,2021-01-01\n".encode()
    with pytest.raises(InputError, match=r"in doubt.*--encoding"):
        staged(joined)
    assert staged(joined, encoding="cp1252").values("text")[:2] == TEXTS


def test_json_is_never_guessed(staged):
    record = '{{"id": "{}", "text": "{}", "date": "2021-01-01"}}\n'
    result = staged((record.format(1, "plain") + record.format(2, TEXTS[0])).encode("cp1252"), "posts.jsonl")
    assert result.values("text") == ["plain"]
    assert result.dropped() == {"set aside: undecodable text": 1}
