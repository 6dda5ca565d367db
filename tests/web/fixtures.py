"""The fixtures of all tests of pages. Every test run loads this plugin, so each imports what it needs."""

import shutil
import socket
import threading
from types import SimpleNamespace

import pytest

from crowdtrace.core.home import Home


@pytest.fixture(scope="session")
def beside_pages():
    """Where a test puts what stands in for Airflow."""
    return SimpleNamespace(scheduler=None)


@pytest.fixture(scope="session")
def pages_url(beside_pages):
    import uvicorn
    from fastapi import FastAPI, Request

    from crowdtrace.web.app import create_app
    from crowdtrace.web.toolkit.context import Visitor

    def identify(request: Request):
        request.state.scheduler = beside_pages.scheduler
        name = request.headers.get("user", "ada")
        return Visitor(name, may_change=name == "ada")

    app = FastAPI()
    app.mount("/crowdtrace", create_app(identify, "/login"))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/crowdtrace/"
        server.should_exit = True
        thread.join()


@pytest.fixture
def client(pages_url, home, monkeypatch):
    """The pages of the test's own home."""
    import httpx

    monkeypatch.setenv("CROWDTRACE_HOME", str(home.path))
    with httpx.Client(base_url=pages_url, follow_redirects=True, trust_env=False, timeout=120) as client:
        yield client


@pytest.fixture(scope="session")
def known(tmp_path_factory):
    """A home to read, with a crawled source and an imported one, and the sandbox that served it."""
    from tests.support import NOON, post_row
    from tests.web.pages import collect_news, through_gate

    home = Home(tmp_path_factory.mktemp("known"))
    sandbox = collect_news(home)
    posts = [post_row(n, text=f"Row {n}", like_count=0, comment_count=n, input_row=n) for n in range(30)]
    through_gate(home, posts=[{**post, "created_at": NOON.replace(year=2015)} for post in posts])
    return home, sandbox


@pytest.fixture
def filled(client, known, monkeypatch):
    """The pages of the known home."""

    monkeypatch.setenv("CROWDTRACE_HOME", str(known[0].path))
    return client


@pytest.fixture(scope="session")
def watched_home(tmp_path_factory):
    from tests.web.watched import fill

    return fill(Home(tmp_path_factory.mktemp("watched")))


@pytest.fixture
def watched(client, watched_home, monkeypatch):
    """The pages of a home with deletions."""
    monkeypatch.setenv("CROWDTRACE_HOME", str(watched_home.path))
    return client


@pytest.fixture(scope="session")
def full_home(tmp_path_factory):
    from tests.web.everything import fill

    return fill(Home(tmp_path_factory.mktemp("full")))


@pytest.fixture
def full(client, full_home, monkeypatch):
    """The pages of a home with something on every one."""
    monkeypatch.setenv("CROWDTRACE_HOME", str(full_home.path))
    return client


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser, client):
    """The test's own pages in a browser. The test fails if a page errs, or collected markup runs."""
    faults = []
    with browser.new_context(base_url=str(client.base_url)) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        yield page
        assert page.evaluate("window.ran") is None
    assert faults == []
