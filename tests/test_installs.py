"""Each way to install, outside the checkout and as a user who is not root. It installs what is committed."""

import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from crowdtrace.maintenance.backups import take_snapshot
from crowdtrace.orchestration.dag_list import ALL_DAG_IDS
from crowdtrace.store.tables import public_tables
from tests.support import query
from tests.web.watched import fill

pytestmark = pytest.mark.installs

ROOT = Path(__file__).parents[1]
UV = ROOT / ".tools" / "bin" / "uv"
# Root's own Python may lie where nobody else can read it.
PYTHON = shutil.which("python3", path=os.defpath) if os.geteuid() == 0 else sys.executable


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def folder():
    with TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        run("git", "clone", ROOT, Path(name, "source"))
        run(UV, "venv", "--python", PYTHON, Path(name, "venv"))
        yield Path(name)


def install(folder, *what):
    pinned = ("--constraint", folder / "source" / "requirements.txt")
    run(UV, "pip", "install", "--compile-bytecode", "--python", folder / "venv", *pinned, *what)


def as_user(folder, *command, **variables):
    """The installed files are not the user's, so nothing can be written among them."""
    own, who = folder / "user", {}
    own.mkdir(exist_ok=True)
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        who = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        os.chown(own, nobody.pw_uid, nobody.pw_gid)
    environment = {"HOME": own, "PATH": f"{folder / 'venv/bin'}:{os.defpath}", **variables}
    return run(*command, cwd=own, env=environment, **who)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_demo_passes_its_check_once_installed(folder, way):
    if way == "wheel":
        run(UV, "build", "--wheel", "--out-dir", folder, folder / "source")
    install(folder, *(folder.glob("*.whl") if way == "wheel" else [f"git+file://{folder / 'source'}"]))
    shutil.rmtree(folder / "source")
    as_user(folder, "crowdtrace", "demo", "--check")


def test_the_folders_work_in_an_existing_airflow(folder):
    install(folder, "apache-airflow")
    project = folder / "project"
    for name in ("dags", "plugins", "include"):
        shutil.copytree(folder / "source" / name, project / name)
    install(folder, "--requirement", folder / "source" / "requirements.txt")
    shutil.rmtree(folder / "source")
    theirs = {
        "PYTHONPATH": project / "include",
        "CROWDTRACE_HOME": folder / "user" / "study",
        "AIRFLOW__CORE__DAGS_FOLDER": project / "dags",
        "AIRFLOW__CORE__PLUGINS_FOLDER": project / "plugins",
    }
    as_user(folder, "airflow", "db", "migrate", **theirs)
    listed = as_user(folder, "airflow", "dags", "list", "--local", "--output", "plain", **theirs)
    assert [dag_id for dag_id in ALL_DAG_IDS if dag_id not in listed] == []
    assert "crowdtrace-deletions" in as_user(folder, "airflow", "plugins", "--output", "json", **theirs)
    as_user(folder, "airflow", "dags", "test", "store_maintenance", **theirs)
    assert (folder / "user/study/snapshots/crowdtrace.duckdb").exists()
    as_user(folder, "python", "-m", "crowdtrace", "demo", "--check", **theirs)


def test_duckdb_1_5_reads_every_table_and_view_of_a_snapshot(folder, home):
    take_snapshot(fill(home), snapshot := folder / "snapshot.duckdb")
    run(UV, "pip", "install", "--python", folder / "venv", "duckdb==1.5.*")
    digests = [f"SELECT count(*), count(DISTINCT t::VARCHAR) FROM {name} AS t" for name in public_tables()]
    script = "from sys import argv; import duckdb; c = duckdb.connect(argv[1]); "
    script += "print([c.sql(asked).fetchall() for asked in argv[2:]])"
    found = run(folder / "venv/bin/python", "-c", script, snapshot, *digests)
    assert found.strip() == str([query(home, asked) for asked in digests])
