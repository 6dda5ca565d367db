"""A report's failed rows, and its download in Great Expectations' form."""

from tests.support import post_row
from tests.web.pages import publish, text, through_gate
from tests.web.watched import verdict


def test_a_report_shows_the_rows_that_failed_but_not_words_that_were_taken_back(client, home):
    rows = [post_row(name, text=f"The {name} words", like_count=-1) for name in ("standing", "withdrawn")]
    batch = through_gate(home, posts=[*rows, post_row("sound", text="The sound words")])
    publish(home, posts=[post_row("withdrawn")], verdicts=[verdict("withdrawn", "author")])
    for asked, shown in (({}, [True, False, False]), ({"reveal": "yes"}, [True, True, False])):
        page = text(client.get(f"quality/{batch.id}", params=asked))
        assert [f"The {name} words" in page for name in ("standing", "withdrawn", "sound")] == shown
        assert "like_count: -1" in page


def test_great_expectations_reads_the_downloaded_report(client, home):
    from great_expectations.core.expectation_validation_result import expectationSuiteValidationResultSchema

    batch = through_gate(home, posts=[post_row(1, like_count=-77, text="Some words"), post_row(2)])
    reply = client.get(f"quality/{batch.id}/validation.json").raise_for_status()
    loaded = expectationSuiteValidationResultSchema.load(reply.json())
    [failed] = [result for result in loaded.results if not result.success]
    assert (loaded.success, failed.meta["check_name"]) == (False, "counts_in_range")
    assert failed.expectation_config.to_domain_obj().column == "like_count"
    assert (failed.result["element_count"], failed.result["unexpected_count"]) == (2, 1)
    assert {result.meta["check_name"] for result in loaded.results} == {
        r.check_name for r in batch.audit.results
    }
    assert "-77" not in reply.text.replace(batch.id, "")
