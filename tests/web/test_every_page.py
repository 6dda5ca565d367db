"""What holds for all pages. They are found from the app, so a new one is checked too."""

from itertools import product

import pytest
from playwright.sync_api import expect

from crowdtrace.web.toolkit.navigation import all_pages
from tests.web.walk import find_pages, open_page, serious_faults

pytestmark = pytest.mark.slow

# The rules on colour depend on the theme, and the others on the width, so two looks cover all four.
LOOKS = (("light", 1280), ("dark", 390))
# Each control must take the focus in turn, and show that it has it.
NOT_REACHED = """() => [...document.querySelectorAll("main :is(a[href], button, input, select, summary)")]
    .filter((control) => control.checkVisibility() && !control.disabled && !control.closest("svg"))
    .filter((control) => !window.reached.has(control)).map((control) => control.outerHTML.slice(0, 120))"""
NOTE_THE_FOCUS = """() => {
    window.reached = new Set();
    addEventListener("focusin", ({ target }) => {
        if (getComputedStyle(target).outlineStyle !== "none") window.reached.add(target);
    });
    return document.querySelectorAll("a[href], button, input, select, textarea, summary, [tabindex]").length
        + 8 * document.querySelectorAll("[type^=date]").length;
}"""


def faults_of_all(client, tab):
    faults = {}
    for address in (pages := find_pages(client)):
        open_page(tab, address)
        for theme, width in LOOKS:
            tab.emulate_media(color_scheme=theme)
            tab.set_viewport_size({"width": width, "height": 900})
            faults[address, theme] = serious_faults(tab)
    assert {page.slug for page in all_pages()} <= pages.keys()
    return "\n".join(f"{where} {fault}" for where, found in faults.items() for fault in found)


def test_axe_finds_no_serious_fault_on_an_empty_page(client, tab):
    assert not (faults := faults_of_all(client, tab)), faults


def test_axe_finds_no_serious_fault_on_a_filled_page(full, tab):
    assert not (faults := faults_of_all(full, tab)), faults


def test_the_check_finds_a_fault_that_is_there(client, tab):
    open_page(tab, "posts")
    tab.evaluate("document.querySelector('main').append(document.createElement('input'))")
    assert [fault.partition(":")[0] for fault in serious_faults(tab)] == ["label"]


def test_the_tab_key_reaches_every_control_and_shows_it(full, tab):
    for entry in all_pages():
        tab.goto(entry.slug, wait_until="networkidle")
        for _ in range(tab.evaluate(NOTE_THE_FOCUS)):
            tab.keyboard.press("Tab")
        assert tab.evaluate(NOT_REACHED) == [], entry.slug


def test_a_question_is_asked_and_its_answer_exported_by_keyboard_alone(full, tab):
    def go_to(control, key=None):
        for _ in range(200):
            if control.evaluate("control => control === document.activeElement"):
                return key and tab.keyboard.press(key)
            tab.keyboard.press("Tab")
        raise AssertionError(f"{control} never took the focus.")

    tab.goto("posts")
    go_to(tab.get_by_role("link", name="Skip to the content"), "Enter")
    go_to(tab.get_by_label("Account", exact=True))
    tab.keyboard.type("https://bsky.app/profile/news.test\n")
    expect(tab.locator("#posts h2")).to_have_text("3 posts")
    go_to(tab.get_by_role("link", name="#ferry", exact=True), "Enter")
    expect(tab.locator("#posts h2")).to_have_text("1 post")
    go_to(tab.get_by_label("Rows"), "End")
    expect(tab.get_by_label("Rows")).to_have_value("top_amplifiers")
    go_to(tab.get_by_label("Contents"), "End")
    expect(tab.get_by_label("Rows")).to_have_value("posts")
    with tab.expect_download() as started:
        go_to(tab.get_by_role("button", name="Export"), "Enter")
    assert started.value.suggested_filename == "posts-ids.xlsx"


def offered_exports(form):
    """Each option of each list with each kind of contents, unless controls.js would rule that out."""
    fields = dict(form.form_values())
    choices = {select.name: select.xpath("option") for select in form.xpath(".//select")}
    contents = [option.get("value") for option in choices.pop("contents")]
    for (name, options), kind in product(choices.items(), contents):
        others = [o for o in form.xpath(".//option[@selected]") if o.getparent().name != name]
        # Forms with the same formats write them alike, and a page's tabs share its tables.
        same = tuple(o.get("value") for o in options) if name == "format" else form.action
        for option in options:
            if not any(kind in o.get("data-not-with", "") for o in (option, *others)):
                asked = {name: option.get("value"), "contents": kind}
                yield (same, *asked.values()), (form.action, {**fields, **asked})


def test_a_page_has_one_export_and_all_that_it_offers_works(full):
    asked = {}
    for address, page in find_pages(full).items():
        forms = page.cssselect("form.export")
        assert len(forms) <= 1, address
        asked = dict(export for form in forms for export in offered_exports(form)) | asked
    replies = (full.get(full.base_url.join(path), params=query) for path, query in asked.values())
    assert len(asked) > 100
    assert [str(reply.url) for reply in replies if "Content-Disposition" not in reply.headers] == []
