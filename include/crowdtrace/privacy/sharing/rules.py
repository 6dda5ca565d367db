"""What becomes of each public column when it is shared. A table or column that is not here is not shared."""

from typing import Literal

# "keep" is for numbers, times and the code's own fixed words. "omit" is for raw replies, settings, paths, and
# the messages and notes that may quote any of them. "text" is scrubbed, and the rest become pseudonyms.
Rule = Literal["keep", "omit", "text", "name", "handle", "post", "link"]

# These mean the same in every table. The names of sources, graphs and collections are often handles.
_COMMON: dict[Rule, str] = {
    "keep": "platform batch_id observed_at first_seen_at last_seen_at created_at simulated night study "
    "missing_at edition ranking episode",
    "name": "account_id author_id source graph collection node subject",
    "post": "post_id comment_id",
    "omit": "carried_from evidence problem note settings",
}
_CURVE = "policy axis sample_share draws"
_COUNTS = "like_count comment_count repost_count quote_count"
_EDITION: dict[Rule, str] = {"keep": "origin crawl_id level directed"}
_RANKING: dict[Rule, str] = {
    "keep": "nodes links dead_ends urank_sum dead_end_urank iterations last_change converged sampled_sources "
    "communities modularity within_share",
    "omit": "eigenvector_problem grouped_by",
}
_VERDICT = "certainty basis first_missing_at confirmed_at restored_at"
# A sentence and the words between its two names would give both away.
_CO_MENTION: dict[Rule, str] = {
    "name": "person1 person2 sentence_hash record_id capture_id",
    "link": "url",
    "omit": "pattern sentence",
}

_TABLES: dict[str, dict[Rule, str]] = {
    "accounts": {"keep": "follower_count post_count opted_out", "handle": "handle", "omit": "display_name"},
    "account_counts": {"keep": "follower_count post_count"},
    "source_accounts": {"keep": "state", "handle": "given_as"},
    "posts": {
        "keep": f"listed_at {_COUNTS} view_count answer_count last_activity_at edited_at input_row text_cut",
        "text": "text",
        "link": "url",
        "post": "reply_to_id",
    },
    "post_counts": {"keep": _COUNTS},
    "post_media": {"keep": "position kind", "link": "url", "text": "alt_text"},
    "comments": {
        "keep": "depth kind like_count",
        "post": "parent_id",
        "handle": "author_handle",
        "text": "text",
    },
    "likes": {"name": "user_id", "handle": "user_handle"},
    "post_crawls": {
        "keep": "state likes_covered comments_covered likes_unlisted comments_unlisted crawled_at"
    },
    "post_coverage": {"keep": "interactions interactions_covered interactions_unlisted state"},
    "short_feeds": {"keep": "state posts_listed post_count"},
    "audit_sample": {"keep": "state inclusion_probability"},
    "deletions": {"keep": f"cause {_VERDICT}"},
    "suspects": {"keep": "state first_missing_at finding checked_at"},
    "lookups": {"keep": "finding"},
    "repost_removals": {"keep": f"removed {_VERDICT}", "post": "repost_id original_id"},
    "account_events": {"keep": "number kind"},
    "post_versions": {"keep": "version", "text": "text"},
    "post_edits": {"keep": "edited_after edited_before", "text": "new_text", "omit": "old_text"},
    "saved_images": {"keep": "position state bytes", "link": "url", "omit": "file"},
    "watched_accounts": {"keep": "state events polls watched_since watched_until polled_at due_by"},
    "automatic_cleanups": {"keep": "age_hours at_that_age deletions"},
    "watched_posts": {"keep": "listed_at created_while_watched"},
    "watch_gaps": {"keep": "started_at ended_at", "omit": "reason"},
    "collections": {"name": "name", "omit": "fingerprint"},
    "archive_files": {
        "keep": "since until bytes first_capture_at last_capture_at records damaged captures",
        "link": "location",
        "name": "selection",
        "omit": "url_filter version sha256",
    },
    "captures": {
        "keep": "kind captured_at modified_at",
        "name": "capture_id record_id",
        "link": "url location",
        "omit": "byte_offset known_as",
    },
    "co_mentions": {**_CO_MENTION, "keep": "weight captured_at modified_at position"},
    "distinct_co_mentions": {**_CO_MENTION, "keep": "weight captured_at modified_at sightings"},
    "evaluations": {"keep": "posts_before"},
    "evaluation_metrics": {"keep": "metric value low high basis"},
    "evaluation_gaps": {"omit": "missing"},
    "evaluated_accounts": {
        "keep": "basis definition cohort posts posts_left_out likes comments comment_likes interactions "
        "requests commenters edges lifetime_is_age",
        "handle": "name",
    },
    "coverage": {
        "keep": "policy sample_share interaction_share node_share edge_share degree_distance basis definition"
    },
    "coverage_curves": {"keep": f"{_CURVE} posts requests interaction_share interaction_sd quiet_share"},
    "network_curves": {"keep": f"{_CURVE} node_share node_sd edge_share edge_sd degree_distance"},
    "curve_averages": {
        "keep": "cohort basis definition measure policy axis sample_share accounts mean sd minimum median "
        "maximum"
    },
    "degree_distributions": {"keep": "policy sample_share degree_from degree_to nodes"},
    "prediction_fits": {"keep": "predictor r_squared"},
    "statistical_tests": {
        "keep": "cohort test measure compared axis sample_share statistic degrees_of_freedom p_value accounts"
    },
    "descriptive_statistics": {"keep": "cohort measure accounts mean sd minimum q1 median q3 maximum total"},
    "verdict_rechecks": {"keep": "cause outcome"},
    "rank_moves": {"keep": "place_before place"},
    "recommendations": {
        "keep": "goal target policy posts post_share requests fewest_requests request_share",
        "omit": "advice",
    },
    "graph_editions": _EDITION,
    "graphs": _EDITION,
    "nodes": {"keep": "state ranked", "omit": "label attributes"},
    "links": {"keep": "weight ranked", "name": "target", "link": "found_on"},
    "web_pages": {
        "keep": "status depth outcome bytes fetched_at",
        "link": "url found_on redirects_to",
        "name": "record_id",
        "omit": "detail title content_type wordpress fields warc_file",
    },
    "ranking_history": _RANKING,
    "rankings": _RANKING,
    "node_scores": {
        "keep": "place urank pagerank in_degree out_degree degree betweenness closeness eigenvector "
        "community sampled",
        "name": "node_group",
    },
    "rank_convergence": {"keep": "measure iteration change total"},
    "rank_correlations": {"keep": "measure other tau sampled"},
    "group_links": {"keep": "links share", "name": "source_group target_group"},
    "batches": {
        "keep": "stage state code_version requests row_counts decided_at",
        "omit": "run_id parameters inputs decided_by reason",
    },
    "quality_results": {
        "keep": "stage check_name severity passed observed bound threshold unit description audited_at",
        "omit": "expectations",
    },
    "failed_rows": {"keep": "check_name table_name", "omit": "record"},
    "dropped_records": {"keep": "records", "text": "reason"},
    "set_aside": {"keep": "table_name faulty", "text": "reason", "omit": "location record"},
}

RULES: dict[str, dict[str, Rule]] = {
    table: {
        column: rule for part in (_COMMON, own) for rule, names in part.items() for column in names.split()
    }
    for table, own in _TABLES.items()
}
