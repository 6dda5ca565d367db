"""What the tests' child processes inherit, so that starting one costs next to nothing.

Nothing here may leave a thread running: the process that imports this is forked.
"""

import gc
import os
import pkgutil
import tempfile
from importlib import import_module

import pandas as pd

import crowdtrace
from crowdtrace.pipeline.check import expect
from crowdtrace.pipeline.expectations import Finding, validate
from crowdtrace.store.schema import column_types

_airflow_home = tempfile.TemporaryDirectory()
os.environ["AIRFLOW_HOME"] = _airflow_home.name

_UNNEEDED = (
    "crowdtrace.web",
    "crowdtrace.orchestration.demo",
    "crowdtrace.features.people.names.transformer",
)
_own = (module.name for module in pkgutil.walk_packages(crowdtrace.__path__, "crowdtrace."))
for _name in ("great_expectations", "pytest", *_own, "airflow.providers.standard.operators.empty"):
    if not _name.startswith(_UNNEEDED) and ".pages." not in _name:
        import_module(_name)
column_types()
# A first validation loads more.
validate(pd.DataFrame({"id": [1]}), [Finding(expect("posts", "id", "to_be_unique"))])
gc.set_threshold(100_000)
gc.freeze()
