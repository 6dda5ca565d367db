"""`--help`, DAG parsing and every task load the features' declarations, so those must stay light."""

import subprocess
import sys

import pytest

HEAVY = {"polars", "numpy", "scipy", "pandas", "httpx", "lxml", "fastapi", "apprise", "great_expectations"}


@pytest.mark.parametrize(
    "code",
    [
        "from crowdtrace.cli.main import crowdtrace; crowdtrace(['--help'], standalone_mode=False)",
        "from crowdtrace.core.features import offered; [*map(offered, ['STAGES', 'SETTINGS', 'PAGES'])]",
    ],
    ids=["help", "declarations"],
)
def test_no_heavy_library_is_loaded(code):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert HEAVY & set(loaded.splitlines()[-1].split()) == set()
