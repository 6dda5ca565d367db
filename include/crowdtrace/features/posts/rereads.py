"""When a feed, or a list of likes or comments, counts as short, and how often it is then read again."""

# A list that is well short is read this often before its length is believed.
READS_OF_A_SHORT_LIST = 3
# Reads that never agree end here. A list that stayed short is read once more, after a pause.
MOST_READS = 5
LAST_READ_AFTER_DAYS = 7


def is_settled(reads: int, repeated: bool, well_short: bool) -> bool:
    """Whether to stop asking. A read is `repeated` if it found as much as the best before it, and no more."""
    return reads >= MOST_READS or (repeated and (reads >= READS_OF_A_SHORT_LIST or not well_short))


def due_for_last_read(now: str) -> str:
    """SQL for a row of `feed_walks` or `listings`."""
    waited = f"observed_at < {now} - INTERVAL {LAST_READ_AFTER_DAYS} DAY"
    return f"(state = 'short' AND reads <= {MOST_READS} AND {waited})"
