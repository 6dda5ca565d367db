"""Filling in the pages' forms as a browser would, and a stand-in for Airflow on the pages' own server."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lxml import html

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.imports import find_upload
from crowdtrace.orchestration.dag_list import dag_options
from crowdtrace.pipeline.runner import run_stages
from crowdtrace.pipeline.stage import Run, stage_named
from crowdtrace.web.toolkit.scheduler import Progress, SchedulerError
from tests.web.pages import FROM_OUR_PAGES

_STAGES = {
    "metadata_harvest": ["harvest"],
    "ranked_crawl": ["harvest", "crawl"],
    "interaction_network": ["network"],
}


class FakeAirflow:
    def __init__(self, home):
        self.home, self.started, self.backfills, self.connections, self.paused = home, {}, [], {}, set()
        self.may_edit_connections = True

    def start(self, dag_id, run_id, conf):
        queued = Progress(dag_id, run_id, "queued", conf, utc_now(), f"dags/{dag_id}/runs/{run_id}", 0, 3)
        self.started.setdefault(run_id, queued)
        self.resume(dag_id)

    def finish(self):
        """Take the waiting runs through their real stages, in a thread, as Playwright's has an event loop."""
        with ThreadPoolExecutor(1) as worker:
            worker.submit(self._finish).result()

    def _finish(self):
        for run_id, run in list(self.started.items()):
            if run.state == "queued":
                home, options = Home(self.home.path), dag_options()[run.dag_id](**run.conf)
                if not (stages := _STAGES.get(run.dag_id)):
                    *stages, options = find_upload(home, options.upload).stage_for(options)
                try:
                    asked = Run(f"{run.dag_id}/{run_id}", options, trigger="manual")
                    list(run_stages(home, list(map(stage_named, stages)), asked))
                    self.started[run_id] = replace(run, state="success")
                except CrowdtraceError as error:
                    self.started[run_id] = replace(run, state="failed", remark=str(error))

    @property
    def asked(self):
        return [(run.dag_id, run.conf) for run in self.started.values()]

    def backfill(self, dag_id, first, last, conf):
        self.backfills.append((dag_id, str(first), str(last), conf))

    def runs(self, run_id_start):
        return [run for run_id, run in self.started.items() if run_id.startswith(run_id_start)]

    def last_backfill(self, dag_id):
        return None

    def is_paused(self, dag_id):
        return dag_id in self.paused

    def resume(self, dag_id):
        self.paused.discard(dag_id)

    def may_edit_connection(self, connection_id):
        return self.may_edit_connections

    def keep_token(self, connection_id, token, description):
        if not self.may_edit_connections:
            raise SchedulerError("Your role in Airflow does not let you add a Connection.")
        assert connection_id not in self.connections
        self.connections[connection_id] = token

    def read_token(self, connection_id):
        return self.connections.get(connection_id)

    def delete_connection(self, connection_id):
        del self.connections[connection_id]


def values(page, having="opened"):
    """What the form with this field, or with this button, would send."""
    return dict(_form(page, having).form_values())


def submit(client, page, having="opened", files=None, headers=FROM_OUR_PAGES, **typed):
    data = {**values(page, having), **typed}
    address = page.url.join(_form(page, having).action)
    return client.post(address, data=data, files=files, headers=headers)


def press(client, page, button, **typed):
    return submit(client, page, button, do=button, **typed)


def add_source(client, name="news", **typed):
    return submit(client, client.get("sources/edit"), **{"name": name, "accounts": "paper.test", **typed})


def open_form(client, name="news"):
    return client.get("sources/edit", params={"name": name}).raise_for_status()


def problems(page):
    """By the name of the field that each stands beside."""
    document = html.fromstring(page.text)
    return {
        field.get("name"): document.get_element_by_id(field.get("aria-describedby"))[0].text_content()
        for field in document.xpath("//*[@aria-invalid]")
    }


def _form(page, having):
    query = "//form[.//*[@name=$it] or .//button[@value=$it]]"
    return html.fromstring(page.text).xpath(query, it=having)[0]
