"""Airflow's own pages in a browser."""

from playwright.sync_api import expect


def log_in(page, airflow, user="admin"):
    with airflow.api(user) as api:
        token = api.headers["Authorization"].removeprefix("Bearer ")
    page.context.add_cookies([{"name": "_token", "value": token, "url": airflow.url}])
    return page.frame_locator("iframe")


class TriggerForm:
    def __init__(self, page):
        self._page, self._dialog = page, page.get_by_role("dialog")

    def open(self, dag_id):
        self._page.goto(f"/dags/{dag_id}")
        self._page.get_by_test_id("trigger-dag-button").first.click()
        expect(self._dialog.get_by_text("Run Parameters")).to_be_visible()
        return self

    def shown(self):
        """Each field's label, help and value, also in the sections that are folded."""
        fields = self._dialog.locator("[role=group]:not(:has(.monaco-editor))")
        return fields.evaluate_all(
            "all => all.map(f => f.textContent + (f.querySelector('input, textarea')?.value ?? ''))"
        )

    def type(self, **values):
        for name, text in values.items():
            field = self._dialog.locator(f"#element_{name}")
            field.clear()
            field.press_sequentially(text, delay=40)
        return self

    def tick(self, label):
        self._dialog.get_by_text(label, exact=True).click()
        return self

    def choose_backfill(self, day):
        self._dialog.get_by_text("Backfill", exact=True).click()
        for time in ("00:00", "23:00"):
            self._dialog.get_by_text("Select date and time").first.click()
            self._page.locator("[placeholder='YYYY/MM/DD']:visible").fill(f"{day:%Y/%m/%d}")
            self._page.locator("[placeholder='HH:mm']:visible").fill(time)
            self._dialog.get_by_text("Date Range").click()
            expect(self._page.locator("[placeholder='HH:mm']:visible")).to_have_count(0)
        return self

    def submit(self, button):
        def is_start(reply):
            return reply.request.method == "POST" and reply.url.endswith(("/dagRuns", "/backfills"))

        with self._page.expect_response(is_start) as replied:
            # After a refusal, a toast lies over the button.
            self._dialog.get_by_role("button", name=button, exact=True).press("Enter")
        self._reply = replied.value
        return self

    def expect_refusal(self, reason):
        expect(self._dialog.get_by_text(reason)).to_be_in_viewport()

    def started(self):
        assert self._reply.ok, self._reply.text()
        return self._reply.json()
