-- One row per study and night. One batch writes it, and all of that study's rows in the tables below. Evaluating
-- the night again replaces them all. A study that fails writes nothing, so the earlier rows stay.
CREATE TABLE evaluations (
    -- The UTC day of the run, or the day that was asked for.
    night DATE,
    study VARCHAR,
    -- For a night that was asked for: only posts created before this count. Null if all did.
    posts_before TIMESTAMPTZ,
    -- What was found, in plain words.
    note VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The headline figures of every study, whose trends are followed from night to night.
CREATE TABLE evaluation_metrics (
    night DATE,
    study VARCHAR,
    -- What was measured: the `subject` or `cohort` of evaluated_accounts, a graph, a labelled set.
    subject VARCHAR,
    metric VARCHAR,
    value DOUBLE,
    -- A 95% confidence interval, if there is one.
    low DOUBLE,
    high DOUBLE,
    -- What it rests on, such as 'complete crawl', 'advertised counts', 'audit sample', 'simulated' or
    -- 'model-labelled'.
    basis VARCHAR,
    simulated BOOLEAN,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- What a study could not measure, why, and what would let it, in plain words.
CREATE TABLE evaluation_gaps (
    night DATE,
    study VARCHAR,
    -- As in evaluation_metrics, or 'all' for the study as a whole.
    subject VARCHAR,
    missing VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The accounts that the `coverage`, `prediction` or `network` study measured, and what their figures rest on.
CREATE TABLE evaluated_accounts (
    night DATE,
    study VARCHAR,
    platform VARCHAR,
    account_id VARCHAR,
    -- 'PLATFORM/ACCOUNT_ID'.
    subject VARCHAR,
    name VARCHAR,
    simulated BOOLEAN,
    -- 'complete crawl' or 'advertised counts'.
    basis VARCHAR,
    -- What counts as an interaction, in words.
    definition VARCHAR,
    -- The accounts with which it is averaged: those of the same basis, real or simulated. Null if it has too
    -- few posts to count in averages and tests.
    cohort VARCHAR,
    posts BIGINT,
    -- Posts without counts, and those that a complete crawl could not or was not yet meant to fetch.
    posts_left_out BIGINT,
    likes BIGINT,
    comments BIGINT,
    -- Null without a complete crawl, as is `commenters`.
    comment_likes BIGINT,
    interactions BIGINT,
    -- What crawling all its posts costs, worked out from their counts and the platform's page sizes.
    requests BIGINT,
    commenters BIGINT,
    -- Only in the `network` study.
    edges BIGINT,
    -- No post has a time of last activity, so `lifetime` is a post's age, and ranks as `chronological` does.
    lifetime_is_age BOOLEAN,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- Figure 2 of Erlandsson et al. (doi:10.3390/e19120686). For `random`, each figure is the mean of the draws.
CREATE TABLE coverage_curves (
    night DATE,
    study VARCHAR,
    platform VARCHAR,
    account_id VARCHAR,
    -- A ranking policy, or 'best_possible': the order that, with hindsight, covers the most interactions.
    policy VARCHAR,
    -- What `sample_share` is a share of: 'posts', rounded up, or 'requests', where the last post counts in part.
    axis VARCHAR,
    sample_share DOUBLE,
    -- The size and cost of the sample.
    posts DOUBLE,
    requests DOUBLE,
    interaction_share DOUBLE,
    -- The standard deviation between draws. Null for one draw.
    interaction_sd DOUBLE,
    -- The share of the quiet posts, those with at most the median of interactions, that is in the sample.
    quiet_share DOUBLE,
    draws INTEGER,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The paper's figure 3, for complete crawls only. The columns are as above, but a sample holds whole posts.
CREATE TABLE network_curves (
    night DATE,
    study VARCHAR,
    platform VARCHAR,
    account_id VARCHAR,
    policy VARCHAR,
    axis VARCHAR,
    sample_share DOUBLE,
    node_share DOUBLE,
    node_sd DOUBLE,
    edge_share DOUBLE,
    edge_sd DOUBLE,
    -- The Kolmogorov-Smirnov distance from the full network's degree distribution: 0 if they are the same, and
    -- at most 1. Only at 1, 10, 20, 30, 60 and 90% of the posts.
    degree_distance DOUBLE,
    draws INTEGER,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The paper's figure 4, at 1, 10, 20, 30, 60 and 90% of the posts. The whole network is the policy 'full' at a
-- share of 1, and `random` is the first draw. Small degrees have a row each; larger ones share bins that widen
-- geometrically, so plot nodes / (degree_to - degree_from + 1).
CREATE TABLE degree_distributions (
    night DATE,
    study VARCHAR,
    platform VARCHAR,
    account_id VARCHAR,
    policy VARCHAR,
    sample_share DOUBLE,
    degree_from BIGINT,
    degree_to BIGINT,
    nodes BIGINT,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The paper's figure 1: how well ordinary least squares predicts a post's interactions.
CREATE TABLE prediction_fits (
    night DATE,
    study VARCHAR,
    platform VARCHAR,
    account_id VARCHAR,
    -- 'likes', 'comments', 'lifetime' or 'all three'.
    predictor VARCHAR,
    r_squared DOUBLE,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- Tests across the accounts of a cohort.
CREATE TABLE statistical_tests (
    night DATE,
    study VARCHAR,
    cohort VARCHAR,
    -- 'friedman', 'nemenyi' or 'cohens_d'.
    test VARCHAR,
    -- What is compared: 'r_squared' between predictors, or 'interaction_share' between policies.
    measure VARCHAR,
    -- Such as 'likes vs comments'. A positive `statistic` of a pair favours the first.
    compared VARCHAR,
    -- Null for 'r_squared'.
    axis VARCHAR,
    sample_share DOUBLE,
    -- Chi-squared, the difference of mean ranks, or d.
    statistic DOUBLE,
    degrees_of_freedom INTEGER,
    p_value DOUBLE,
    accounts INTEGER,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The paper's table 1: how the accounts of a cohort differ in size.
CREATE TABLE descriptive_statistics (
    night DATE,
    study VARCHAR,
    cohort VARCHAR,
    -- A count of evaluated_accounts, such as 'posts'.
    measure VARCHAR,
    accounts INTEGER,
    mean DOUBLE,
    sd DOUBLE,
    minimum DOUBLE,
    q1 DOUBLE,
    median DOUBLE,
    q3 DOUBLE,
    maximum DOUBLE,
    total DOUBLE,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The policy and budget with which an account reaches a goal.
CREATE TABLE recommendations (
    night DATE,
    study VARCHAR,
    platform VARCHAR,
    account_id VARCHAR,
    -- 'interactions' and 'comments' from the `coverage` study; 'nodes' and 'edges' from `network`.
    goal VARCHAR,
    -- The share of the goal to be reached: 0.5, 0.75 or 0.9.
    target DOUBLE,
    policy VARCHAR,
    posts BIGINT,
    post_share DOUBLE,
    -- On advertised counts, with an estimate for the likes on comments where there is one, and without it.
    requests BIGINT,
    fewest_requests BIGINT,
    request_share DOUBLE,
    -- The same in plain words, with the reason for the choice.
    advice VARCHAR,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- Figures 2 and 3 on average, with their spread between the accounts of a cohort.
CREATE VIEW curve_averages AS
WITH points AS (
    SELECT night, study, platform, account_id, policy, axis, sample_share,
        unnest(['interaction_share', 'quiet_share']) AS measure, unnest([interaction_share, quiet_share]) AS value
    FROM coverage_curves
    UNION ALL
    SELECT night, study, platform, account_id, policy, axis, sample_share,
        unnest(['node_share', 'edge_share', 'degree_distance']), unnest([node_share, edge_share, degree_distance])
    FROM network_curves
)
SELECT night, study, cohort, basis, definition, simulated, measure, policy, axis, sample_share,
    count(*) AS accounts, avg(value) AS mean, stddev_samp(value) AS sd, min(value) AS minimum,
    median(value) AS median, max(value) AS maximum
FROM points JOIN evaluated_accounts USING (night, study, platform, account_id)
WHERE cohort IS NOT NULL AND value IS NOT NULL
GROUP BY ALL;

-- The latest night's shares, against the share of posts.
CREATE VIEW coverage AS
SELECT night, platform, account_id, policy, sample_share, interaction_share, node_share, edge_share,
    degree_distance, basis, definition, simulated
FROM coverage_curves
FULL JOIN network_curves USING (night, platform, account_id, policy, axis, sample_share)
JOIN evaluated_accounts AS account USING (night, platform, account_id)
WHERE axis = 'posts' AND account.study = coalesce(coverage_curves.study, network_curves.study)
    AND night = (SELECT max(night) FROM evaluations WHERE study IN ('coverage', 'network'));
