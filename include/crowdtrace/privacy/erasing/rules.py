"""What erasing a person does with each column. A column needs a rule here before it may be added.

A rule stands under a column's name, or under TABLE.COLUMN where the name means different things.
"""

from enum import Enum, auto


class Rule(Enum):
    # It cannot name a person, or only in a row that goes anyway.
    KEEP = auto()

    # The row goes if this is the person's id,
    OWNER = auto()
    # or their handle, in a row without an id,
    HANDLE = auto()
    # or a post that they wrote on another's page,
    POST = auto()
    # or one of their comments,
    COMMENT = auto()
    # or the address of something of theirs,
    ADDRESS = auto()
    # or PLATFORM/THEIR_ID,
    SUBJECT = auto()
    # or their node in a link graph,
    NODE = auto()
    # or their name in a co-mention.
    PERSON = auto()

    # It becomes null if it is one of their comments,
    PARENT = auto()
    # or has their id in it.
    POINTER = auto()
    # It becomes the mark if it has their id in it. A null would make a reply look like a post.
    REPLY = auto()

    # Their ids and handles are replaced by the mark: in other people's words,
    TEXT = auto()
    # in each value of a map,
    ATTRIBUTES = auto()
    # and in our own reports, where a bare word counts too.
    NOTE = auto()
    JSON = auto()
    # Their name is replaced.
    SENTENCE = auto()

    # A raw copy that names them may hold all that they wrote, so the mark replaces it whole:
    RECORD = auto()
    # each reply by itself.
    EVIDENCE = auto()

    # A timeline's parallel lists lose the entries that are, or repost, a post of theirs.
    TIMELINE = auto()


_FIGURES = """
    accounts advertised answer_count audit audited_at betweenness byte_offset bytes captured_at captures
    change checked_at closeness comment_count comment_likes commenters comments communities community
    concluded_at confirmed_at converged covered_after created_at damaged dated dead_end_urank dead_ends
    decided_at degree degree_distance degree_from degree_to degrees_of_freedom depth directed down_to draws
    due_by edge_sd edge_share edges eigenvector ended_at episode events expected_posts faulty fetched
    fetched_at fewest_requests finished first_capture_at first_missing_at first_seen_at follower_count high
    in_degree inclusion_probability input_row interaction_sd interaction_share interactions iteration
    iterations known known_at last_activity_at last_capture_at last_change last_seen_at lifetime_is_age
    like_count likes links listed_at low maximum mean median minimum modified_at modularity night node_sd
    node_share nodes number observed observed_at opted_out out_degree p_value pagerank passed place
    place_before polled_at polls position post_count post_share posts posts_before posts_left_out q1 q3
    quiet_share quote_count r_squared ranked records recrawl repost_count request_share requests
    sample_share sampled_sources sd seen_again_at sentence_hash share simulated since started_at statistic
    status suspected_at recommendations.target tau threshold total until urank urank_sum value version
    view_count watched_since watched_until weight with_replies within_share x y missing_at text_cut
    has_empty_page has_faulty has_short_page is_full kept listed listed_above most_found posts_above
    proves_absence reached read_before reads refetched stored unlisted unlisted_replies
    age_hours at_that_age confirmed deletions edited_at proved_absent_at proved_present_at reversed_at
    reviewed_at
"""
_OUR_OWN_WORDS = """
    advice axis basis batch_id bound capture_id carried_from cause certainty check_name code_version cohort
    compared conclusion content_type crawl_id decided_by definition description edition eigenvector_problem
    file finding fingerprint goal kind known_as level measure metric origin other outcome platform policy
    predictor ranking dropped_records.reason set_aside.reason revisited.original_id row_counts run_id
    id_digest selection severity sha256 stage state study table_name test unit walk_id warc_file wordpress
"""
# The user's settings have these too, and the two must agree.
_NAMED_BY_THE_USER = """
    collection collections.name graph grouped_by archive_files.location captures.location settings url_filter
    batches.source source_accounts.source verdict_rechecks.source watched_accounts.source
"""
_COLUMNS = {
    Rule.KEEP: f"{_FIGURES} {_OUR_OWN_WORDS} {_NAMED_BY_THE_USER} evaluated_accounts.name",
    Rule.OWNER: "account_id author_id user_id",
    Rule.HANDLE: "handle author_handle user_handle given_as",
    Rule.POST: "post_id",
    Rule.COMMENT: "comment_id subject_id",
    Rule.ADDRESS: """original_id record_id post_media.url saved_images.url captures.url co_mentions.url
        edition_pages.url planned_images.url""",
    Rule.SUBJECT: "subject",
    Rule.NODE: "node edition_links.source edition_links.target planned_links.source planned_links.target",
    Rule.PERSON: "person1 person2",
    Rule.PARENT: "parent_id",
    Rule.POINTER: "cursor reread_cursor found_on redirects_to",
    Rule.REPLY: "reply_to_id",
    Rule.TEXT: """text alt_text display_name posts.url problem closed_gaps.reason label title detail
        node_group source_group target_group""",
    Rule.ATTRIBUTES: "attributes",
    Rule.NOTE: "note missing batches.reason set_aside.location",
    Rule.JSON: "parameters inputs fields expectations",
    Rule.SENTENCE: "sentence pattern",
    Rule.RECORD: "record",
    Rule.EVIDENCE: "evidence",
    Rule.TIMELINE: "post_ids places fingerprints original_ids",
}
RULES = {column: rule for rule, columns in _COLUMNS.items() for column in columns.split()}

# The id that stands beside each handle.
ID_BESIDE = {
    "handle": "account_id",
    "given_as": "account_id",
    "author_handle": "author_id",
    "user_handle": "user_id",
}
# Who wrote or did what a row records. In any other table it is the account.
ACTOR = {"comments": "author_id", "likes": "user_id"}


def rule_for(table: str, column: str) -> Rule | None:
    return RULES.get(f"{table}.{column}", RULES.get(column))
