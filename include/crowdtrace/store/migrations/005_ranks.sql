-- One row per link analysis of an edition. A ranking is written whole by one batch, whose id it has.
CREATE TABLE ranking_history (
    graph VARCHAR,
    edition VARCHAR,
    ranking VARCHAR,
    -- The options, which also apply when the graph's next edition is ranked.
    settings JSON,
    -- Those that are ranked.
    nodes BIGINT,
    links BIGINT,
    dead_ends BIGINT,
    urank_sum DOUBLE,
    -- The Urank that dead ends hold. They pass none of it on, which is why the sum is below 1.
    dead_end_urank DOUBLE,
    -- Of Urank: the iterations, the summed absolute change of the last, and whether that is within the tolerance.
    iterations INTEGER,
    last_change DOUBLE,
    converged BOOLEAN,
    -- From how many nodes betweenness and closeness were estimated. Null if they are exact.
    sampled_sources INTEGER,
    -- Why eigenvector centrality is null, if it is.
    eigenvector_problem VARCHAR,
    communities INTEGER,
    modularity DOUBLE,
    -- The attribute that makes the groups, or 'community'.
    grouped_by VARCHAR,
    -- Of the links whose ends both have a group, the share that stays within one.
    within_share DOUBLE,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

CREATE TABLE internal.ranking_scores (
    graph VARCHAR,
    edition VARCHAR,
    ranking VARCHAR,
    node VARCHAR,
    -- By Urank, from 1. Equal scores share a place.
    place BIGINT,
    urank DOUBLE,
    pagerank DOUBLE,
    in_degree BIGINT,
    out_degree BIGINT,
    degree BIGINT,
    betweenness DOUBLE,
    closeness DOUBLE,
    eigenvector DOUBLE,
    -- From 1, the largest first. Null for a node with no links.
    community INTEGER,
    node_group VARCHAR,
    -- Where the Links page draws it. Null if it does not.
    x DOUBLE,
    y DOUBLE,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- `measure` is 'urank' or 'pagerank'. `change` is the summed absolute change, and `total` the sum of the scores.
CREATE TABLE internal.ranking_iterations (
    graph VARCHAR,
    edition VARCHAR,
    ranking VARCHAR,
    measure VARCHAR,
    iteration INTEGER,
    change DOUBLE,
    total DOUBLE,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- Kendall's tau-b, once for each pair of measures. Null if one of them is null, or the same for every node.
CREATE TABLE internal.ranking_correlations (
    graph VARCHAR,
    edition VARCHAR,
    ranking VARCHAR,
    measure VARCHAR,
    other VARCHAR,
    tau DOUBLE,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- A null group stands for the nodes that have none. `share` is of all ranked links.
CREATE TABLE internal.ranking_groups (
    graph VARCHAR,
    edition VARCHAR,
    ranking VARCHAR,
    source_group VARCHAR,
    target_group VARCHAR,
    links BIGINT,
    share DOUBLE,
    observed_at TIMESTAMPTZ,
    batch_id VARCHAR
);

-- The latest ranking of each edition.
CREATE VIEW internal.edition_rankings AS
FROM ranking_history
QUALIFY row_number() OVER (PARTITION BY graph, edition ORDER BY observed_at DESC, ranking DESC) = 1;

CREATE VIEW rankings AS FROM internal.edition_rankings SEMI JOIN graphs USING (graph, edition);

CREATE VIEW node_scores AS
SELECT s.* EXCLUDE (x, y), r.sampled_sources IS NOT NULL AS sampled
FROM internal.ranking_scores s JOIN rankings r USING (graph, ranking);

CREATE VIEW rank_correlations AS
SELECT c.*, r.sampled_sources IS NOT NULL AND [measure, other] && ['betweenness', 'closeness'] AS sampled
FROM internal.ranking_correlations c JOIN rankings r USING (graph, ranking);

CREATE VIEW rank_convergence AS FROM internal.ranking_iterations SEMI JOIN rankings USING (graph, ranking);
CREATE VIEW group_links AS FROM internal.ranking_groups SEMI JOIN rankings USING (graph, ranking);
