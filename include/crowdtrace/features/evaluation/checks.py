"""The checks of an evaluation. Each counts figures that no correct study could give."""

from crowdtrace.pipeline.check import Check, expect, expect_order
from crowdtrace.pipeline.checks import ALWAYS

_REQUIRED_SHARES = (
    ("coverage_curves", "interaction_share"),
    ("coverage_curves", "sample_share"),
    ("network_curves", "node_share"),
    ("network_curves", "edge_share"),
    ("prediction_fits", "r_squared"),
)
_OPTIONAL_SHARES = (("network_curves", "degree_distance"), ("statistical_tests", "p_value"))
_FIGURES_IN_RANGE = (
    *(expect(table, share, "to_not_be_null") for table, share in _REQUIRED_SHARES),
    *(
        expect(table, share, "to_be_between", min_value=0, max_value=1)
        for table, share in (*_REQUIRED_SHARES, *_OPTIONAL_SHARES)
    ),
    # pandas takes NaN for a missing value, which these may be.
    *(
        expect(table, f"{share}_is_nan", "to_be_in_set", f"isnan({share})", value_set=[False])
        for table, share in _OPTIONAL_SHARES
    ),
    expect("evaluation_metrics", "finite_value", "to_not_be_null", "if(isfinite(value), value, NULL)"),
    expect_order("evaluation_metrics", "low", "high"),
)

_WITHOUT_BASIS = """
SELECT (SELECT count(*) FROM evaluation_metrics WHERE coalesce(basis, '') = '' OR simulated IS NULL)
    + (SELECT count(*) FROM (
        SELECT platform, account_id FROM coverage_curves
        UNION ALL SELECT platform, account_id FROM prediction_fits
    ) ANTI JOIN (FROM evaluated_accounts WHERE basis IS NOT NULL) USING (platform, account_id))
    + (SELECT count(*) FROM network_curves
        ANTI JOIN (FROM evaluated_accounts WHERE basis = 'complete crawl') USING (platform, account_id))
"""

_CURVES_UNSOUND = """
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

EVALUATE = (
    *ALWAYS,
    Check("figures_in_range", "Shares outside 0 to 1, and figures that are no number", _FIGURES_IN_RANGE),
    Check("figures_have_basis", "Figures that do not say what they rest on", _WITHOUT_BASIS),
    Check(
        "curves_sound",
        "Points at which a curve falls, beats the best possible, or ends below 100%",
        _CURVES_UNSOUND,
    ),
)
