"""Collected text cannot drive a terminal, and is exact in piped data."""

import csv
import io
import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

import crowdtrace
from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from tests.net.scripted import FakeClock, ScriptedServer, reply
from tests.support import CROWDTRACE, configure, post_row
from tests.web.pages import publish

TEXT = "北京\x1b]0;title\x07\x1b[2J\x9b31m\u202e\x7f\rover\nline"
RAW = re.compile("[\x1b\x07\x9b\u202e\x7f]|\r(?!\n)")
ASKED = "SELECT text FROM posts"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("filled"))
    publish(home, posts=[post_row(1, text=TEXT)])
    return home


def on_a_terminal(home, *arguments):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([CROWDTRACE, "--home", home.path, *arguments], stdout=theirs, stderr=theirs):
        os.close(theirs)
        # Linux reports the end as an error.
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    return shown.decode().replace("\r\r\n", "\n")


def piped(home, *arguments):
    command = [CROWDTRACE, "--home", home.path, *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize(
    "arguments",
    [
        ("sql", ASKED, "--format", "csv"),
        ("sql", ASKED, "--format", "json"),
        ("sql", "SELECT text::INT FROM posts"),
        ("search", "title", "--format", "csv"),
    ],
)
def test_no_format_and_no_error_sends_controls_to_a_terminal(filled, arguments):
    shown = on_a_terminal(filled, *arguments)
    assert "北京" in shown
    assert RAW.findall(shown) == []


def test_a_servers_words_are_escaped_in_a_commands_messages(home):
    refusal = json.dumps({"error": "InvalidRequest", "message": TEXT}).encode()
    with ScriptedServer(FakeClock(), [reply(400, refusal, content_type="application/json")]) as server:
        source = {"name": "news", "base_url": server.url, "accounts": ["paper.test"]}
        shown = on_a_terminal(configure(home, sources=[source]), "harvest")
    assert "title" in shown
    assert RAW.findall(shown) == []


def test_an_error_of_query_is_escaped(filled):
    with pytest.raises(InputError, match="北京") as refused:
        crowdtrace.query("SELECT text::INT FROM posts", home=filled.path)
    assert RAW.findall(str(refused.value)) == []


def test_piped_data_reads_back_exactly(filled):
    assert json.loads(piped(filled, "sql", ASKED, "--format", "json")) == [{"text": TEXT}]
    written = io.StringIO(piped(filled, "sql", ASKED, "--format", "csv"), newline="")
    assert list(csv.reader(written)) == [["text"], [TEXT]]
