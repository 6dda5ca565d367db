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
        expect(self._dialog.locator("[id^=element_]").first).to_be_attached()
        return self

    def shown(self):
        """The form's labels and values, without its JSON editor."""
        fields = self._dialog.locator("[data-part=root]:has(> label):has([id^=element_])")
        return " ".join(
            fields.evaluate_all(
                "all => all.map(f => f.textContent + f.querySelector('input, textarea')?.value)"
            )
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
        ends = self._dialog.locator("input[type=datetime-local]")
        ends.nth(0).fill(f"{day:%Y-%m-%d}T00:00")
        ends.nth(1).fill(f"{day:%Y-%m-%d}T23:00")
        return self

    def submit(self, button):
        def is_start(reply):
            return reply.request.method == "POST" and reply.url.endswith(("/dagRuns", "/backfills"))

        with self._page.expect_response(is_start) as replied:
            self._dialog.get_by_role("button", name=button, exact=True).click()
        self._reply = replied.value
        return self

    def expect_refusal(self, reason):
        expect(self._dialog).to_contain_text(reason)

    def started(self):
        assert self._reply.ok, self._reply.text()
        return self._reply.json()
