"""Catching up on the labelers' streams, which have the labels of the whole network."""

import asyncio
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any

from crowdtrace.core.errors import StopCollectingError
from crowdtrace.core.time import END
from crowdtrace.features.deletions.stream.sifter import MOST_EVENTS
from crowdtrace.features.deletions.stream.spans import Span
from crowdtrace.features.posts import Collecting
from crowdtrace.net.errors import FetchError
from crowdtrace.net.websocket import StreamClient
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.bluesky.calls import PUBLIC_DIRECTORY, Calls
from crowdtrace.platforms.bluesky.frames import POSTS, Frame
from crowdtrace.platforms.bluesky.labels import SUSPENSION, TAKEDOWN, read_label, stream_of
from crowdtrace.platforms.bluesky.proofs import Identity
from crowdtrace.platforms.bluesky.streams import LABELS, LabelStream, Reading
from crowdtrace.platforms.json_api import MALFORMED, as_id
from crowdtrace.platforms.registry import server_of

MALFORMED_LABEL, UNSIGNED_LABEL = "a malformed label", "a label without its labeler's signature"

# It is given an account's id, and a post's or None.
IsOurs = Callable[[str, str | None], bool]


async def read_labels(
    collecting: Collecting,
    client: StreamClient,
    spans: list[Span],
    is_ours: IsOurs,
    leave_after: datetime,
    seconds: float,
) -> list[tuple[Span, Reading, int]]:
    """Save the labels that are ours. Return each labeler's span, its reading, and how many labels it gave."""
    source, until = collecting.job.source, asyncio.get_running_loop().time() + seconds
    calls = Calls(client, server_of(source), source.plc_url or PUBLIC_DIRECTORY)

    async def read(span: Span) -> tuple[Span, Reading, int]:
        try:
            labeler = await calls.identity(span.address, [])
            url = stream_of(labeler) + LABELS
        except (FetchError, StopCollectingError) as error:
            reading, kept = Reading(span.ended_at, span.ended_at, span.seq, problem=str(error)), 0
        else:
            labels = _Labels(collecting, labeler, is_ours)
            reader = LabelStream(client, url, span.ended_at, span.seq, labels.take, collecting.clock)
            reader.untrusted, reader.leave_after = True, leave_after
            reading, kept = await reader.catch_up(until), labels.kept
            reading.dropped += labels.dropped
        if reading.problem:
            reading.problem = f"the labels of {span.address}: {reading.problem}"
        return span, reading, kept

    return await asyncio.gather(*map(read, spans))


class _Labels:
    def __init__(self, collecting: Collecting, labeler: Identity, is_ours: IsOurs) -> None:
        self._collecting, self._labeler, self._is_ours = collecting, labeler, is_ours
        self.dropped: Counter[str] = Counter()
        self.kept = 0

    def take(self, frame: Frame) -> bool:
        entry = Entry()
        for label in frame.labels:
            try:
                reason = self._add(entry, label)
            except MALFORMED:
                reason = MALFORMED_LABEL
            if reason:
                self.dropped[reason] += 1
            else:
                self.kept += 1
        self._collecting.journal.append(entry)
        return self.kept >= MOST_EVENTS

    def _add(self, entry: Entry, given: Any) -> str | None:
        """Return why it is dropped, if it is."""
        account_id, _, path = given["uri"].removeprefix("at://").partition("/")
        post_id = given["uri"] if path else None
        is_kept = path.startswith(f"{POSTS}/") if path else given["val"] in (TAKEDOWN, SUSPENSION)
        if not (is_kept and self._is_ours(account_id, post_id)):
            return "a label on no watched account or post"
        label = read_label(given)
        if not label.is_by(self._labeler):
            return UNSIGNED_LABEL
        row = {
            "platform": self._collecting.job.source.platform,
            "account_id": account_id,
            "post_id": post_id and as_id(post_id),
            "labeler": self._labeler.did,
            "value": as_id(label.value),
            "observed_at": self._collecting.clock.moment(),
        }
        ends = {"negated": not label.stands, "expires_at": None if label.ends_at == END else label.ends_at}
        entry.add("label_events", {**row, **ends, "made_at": label.made_at})
        if post_id and label.stands:
            entry.add("post_labels", {**row, "applied_at": label.made_at})
        return None
