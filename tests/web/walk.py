"""Finding every page and tab of the app, and checking one with axe-core."""

import re
from collections import deque

from axe_playwright_python.sync_playwright import Axe
from lxml import html
from playwright.sync_api import expect

from crowdtrace.web.app import create_app
from crowdtrace.web.toolkit.navigation import all_pages

_AXE = Axe()


def find_pages(client):
    """One page of each kind, by its address: those in the side bar, what they link to, and other routes."""
    root = client.base_url.path
    routes = [route.path[1:] for route in create_app(lambda: None, "").routes if "GET" in route.methods]
    waiting = deque(client.base_url.join(page.slug) for page in all_pages())
    # A download that needs no parameters would be written in full.
    unlinked = deque(client.base_url.join(path) for path in routes if not re.search("{|export|static", path))
    seen, found = set(), {}
    while waiting or unlinked:
        was_linked, url = bool(waiting), (waiting or unlinked).popleft()
        # Reports differ by their stage, with which a batch's id begins.
        kind = re.sub(r"-\d.*", "", url.path)
        if kind in seen or not url.path.startswith(root) or url.netloc != client.base_url.netloc:
            continue
        seen.add(kind)
        reply = client.get(url)
        assert reply.is_success or (reply.is_client_error and not was_linked), (url, reply.status_code)
        if reply.is_success and 'id="main"' in reply.text and "html" in reply.headers["Content-Type"]:
            page = found[str(reply.url).removeprefix(str(client.base_url))] = html.fromstring(reply.text)
            waiting += map(reply.url.join, page.xpath("//main//a[not(@download or @rel)]/@href"))
    return found


def open_page(tab, address):
    """Wait until all is drawn, and unfold what is folded."""
    tab.goto(address, wait_until="networkidle")
    expect(tab.locator(".chart:not(:has(.main-svg))")).to_have_count(0)
    tab.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")


def serious_faults(tab):
    """What axe-core finds serious or critical on the page as it is now, and whether it is too wide."""
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done, 150)))")
    found = _AXE.run(tab, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
    faults = [
        f"{rule['id']}: {node['html'][:160]} {node['failureSummary'][:260]}"
        for rule in found
        for node in rule["nodes"][:3]
        if rule["impact"] in ("serious", "critical")
    ]
    too_wide = tab.evaluate("document.documentElement.scrollWidth - innerWidth")
    return faults + ([f"The page is {too_wide} pixels too wide."] if too_wide > 0 else [])
