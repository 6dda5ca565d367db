"""Trying a source's streams, for `doctor`."""

import asyncio
from collections.abc import AsyncIterator

from crowdtrace.cli.toolkit import Finding
from crowdtrace.core.setting_types import JETSTREAM
from crowdtrace.core.settings import Source
from crowdtrace.core.time import Clock
from crowdtrace.features.deletions.stream.plan import labelers_of
from crowdtrace.net.errors import FetchError
from crowdtrace.net.websocket import StreamClient
from crowdtrace.platforms.bluesky.calls import PUBLIC_DIRECTORY, Calls
from crowdtrace.platforms.bluesky.labels import stream_of
from crowdtrace.platforms.bluesky.streams import LABELS, Firehose, Jetstream, LabelStream, Reader
from crowdtrace.platforms.registry import server_of

_SECONDS = 10


async def try_streams(client: StreamClient, source: Source, account_id: str | None) -> AsyncIterator[Finding]:
    """Each is read up to its first event."""
    if not (source.watch and source.stream):
        return
    clock = Clock()
    now, calls = clock.moment(), Calls(client, server_of(source), source.plc_url or PUBLIC_DIRECTORY)
    reader: Reader = Firehose(client, source.stream, now, None, lambda _: True, clock, lambda _: False)
    if source.stream.endswith(JETSTREAM):
        dids = None if source.topics or not account_id else [account_id]
        reader = Jetstream(client, source.stream, now, dids, lambda _: True, clock)
    without = "No topic post is collected" if source.topics else "Polls alone miss short-lived posts"
    yield _finding(f"the stream {source.stream}", await _problem_of(reader), without)
    for did in labelers_of(source):
        try:
            url = stream_of(await calls.identity(did, [])) + LABELS
        except FetchError as error:
            problem: str | None = str(error)
        else:
            reader = LabelStream(client, url, now, None, lambda _: True, clock)
            reader.untrusted = True
            problem = await _problem_of(reader)
        yield _finding(f"the label stream of {did}", problem, "Its labels are then found only by polls")
    if not labelers_of(source):
        yield "note", "No labeler's stream is read, as the source has a `base_url` and no `plc_url`."


async def _problem_of(reader: Reader) -> str | None:
    reading = await reader.catch_up(asyncio.get_running_loop().time() + _SECONDS)
    return None if reading.frames else reading.problem


def _finding(name: str, problem: str | None, without: str) -> Finding:
    if problem:
        return "problem", f"For the watch, {name} failed: {problem}. {without}."
    return "ok", f"For the watch, {name} answers."
