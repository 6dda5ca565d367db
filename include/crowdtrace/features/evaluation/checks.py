"""The measurements of an evaluation's checks. Each counts figures that no correct study could give."""

FIGURES_OUT_OF_RANGE = """
SELECT count(*) FROM (
    SELECT unnest([interaction_share, sample_share]) AS share FROM coverage_curves
    UNION ALL SELECT unnest([node_share, edge_share, coalesce(degree_distance, 0)]) FROM network_curves
    UNION ALL SELECT r_squared FROM prediction_fits
    UNION ALL SELECT coalesce(p_value, 0) FROM statistical_tests
    UNION ALL SELECT if(isfinite(value) AND coalesce(low <= high, true), 0, NULL) FROM evaluation_metrics
) WHERE NOT coalesce(share BETWEEN 0 AND 1, false)
"""

FIGURES_WITHOUT_BASIS = """
SELECT (SELECT count(*) FROM evaluation_metrics WHERE coalesce(basis, '') = '' OR simulated IS NULL)
    + (SELECT count(*) FROM (
        SELECT platform, account_id FROM coverage_curves
        UNION ALL SELECT platform, account_id FROM prediction_fits
    ) ANTI JOIN (FROM evaluated_accounts WHERE basis IS NOT NULL) USING (platform, account_id))
    + (SELECT count(*) FROM network_curves
        ANTI JOIN (FROM evaluated_accounts WHERE basis = 'complete crawl') USING (platform, account_id))
"""

CURVES_UNSOUND = """
SELECT count(*) FROM (
    SELECT *, lag(share) OVER (PARTITION BY platform, account_id, axis, measure, policy ORDER BY sample_share)
            AS before,
        max(share) FILTER (policy = 'best_possible' AND measure = 'interaction_share')
            OVER (PARTITION BY platform, account_id, axis, measure, sample_share) AS best
    FROM (
        UNPIVOT (FROM coverage_curves UNION ALL BY NAME FROM network_curves)
        ON interaction_share, node_share, edge_share INTO NAME measure VALUE share
    )
) WHERE share < before - 1e-9 OR share > best + 1e-9 OR (sample_share = 1 AND share < 1 - 1e-9)
"""
