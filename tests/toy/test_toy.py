"""A new stage needs one folder, one migration, one DAG file and one line in the list of features."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

TOY = Path(__file__).parent
ROOT = TOY.parents[1]


def test_the_toy_stage_gets_a_command_a_dag_the_gate_a_report_and_exports(tmp_path):
    library = shutil.copytree(ROOT / "include" / "crowdtrace", tmp_path / "include" / "crowdtrace")
    shutil.copytree(TOY / "weather", library / "features" / "weather")
    shutil.copy(TOY / "weather.sql", library / "store" / "migrations" / "999_weather.sql")
    shutil.copy(TOY / "weather_dag.py", tmp_path / "weather.py")
    features = library / "features" / "__init__.py"
    features.write_text(features.read_text().replace('    "imports",\n', '    "imports",\n    "weather",\n'))

    places = {"CROWDTRACE_HOME": tmp_path / "home", "AIRFLOW_HOME": tmp_path / "airflow"}
    environment = {**os.environ, **places, "PYTHONPATH": f"{library.parent}{os.pathsep}{ROOT}"}
    command = [sys.executable, "-m", "tests.toy.use", tmp_path]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
