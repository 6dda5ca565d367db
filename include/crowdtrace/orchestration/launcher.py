"""Running Airflow for one user: SQLite, the LocalExecutor, loopback only, generated secrets.

`airflow standalone` will not do, as it opens log servers on every interface.
"""

import json
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import httpx
import psutil
from filelock import FileLock, Timeout

from crowdtrace.core.deployment import LEDGER, STAGING
from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.core.files import OWNER_ONLY_UMASK, write_atomically
from crowdtrace.core.home import Home
from crowdtrace.core.terminal import show_progress
from crowdtrace.orchestration.dag_list import ALL_DAG_IDS

log = logging.getLogger(__name__)

_STYLES = {
    # With our pages, the side bar is taller than a laptop's screen, and of itself it does not scroll.
    "[data-testid=nav-sidebar]": {"overflowX": "hidden", "overflowY": "auto", "scrollbarWidth": "none"},
    # A form's refusal appears at its top, out of sight of whoever has just pressed the button at its foot.
    "[role=dialog] [data-testid=error-alert]": {"position": "sticky !important", "top": "8px", "zIndex": "2"},
}

_START_SECONDS = 300
_STOP_SECONDS = 15


@dataclass(frozen=True)
class Airflow:
    url: str
    passwords: dict[str, str]
    processes: dict[str, subprocess.Popen[bytes]]
    logs: Path

    def check_alive(self) -> None:
        for name, process in [*self.processes.items()]:
            if process.poll() is not None:
                raise CrowdtraceError(f"Airflow's {name} has stopped. See {self.logs / name}.log.")

    def set_paused(self, dag_id: str, paused: bool) -> None:
        with self.api() as api:
            api.patch(f"/api/v2/dags/{dag_id}", json={"is_paused": paused}).raise_for_status()

    @contextmanager
    def api(self, user: str = "admin") -> Iterator[httpx.Client]:
        """A client for Airflow's REST API, logged in."""
        with httpx.Client(base_url=self.url, timeout=60, trust_env=False) as client:
            login = client.post("/auth/token", json={"username": user, "password": self.passwords[user]})
            client.headers["Authorization"] = f"Bearer {login.raise_for_status().json()['access_token']}"
            yield client


@contextmanager
def sole_user_of(folder: Path) -> Iterator[None]:
    try:
        held = FileLock(folder / "running.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Crowdtrace is already running in {folder}. Stop it first.") from None
    with held:
        yield


class Startup:
    """An Airflow that is starting. A thread brings up its pages, so that the caller can work meanwhile."""

    def __init__(self, home: Home, port: int, running: ExitStack, pages_first: bool) -> None:
        self._folder, port = home.folder("airflow"), _free_port(port)
        passwords = _kept_secrets(self._folder / "passwords.json", "admin", "viewer")
        self.airflow = Airflow(f"http://127.0.0.1:{port}", passwords, {}, home.folder("airflow", "logs"))
        self._environment = _environment(home, self._folder, port)
        self._stopping = threading.Event()
        self._processes = running.enter_context(ExitStack())
        # The thread must have ended before the processes are stopped, or it could start another.
        thread = running.enter_context(ThreadPoolExecutor(1))
        running.callback(self._stopping.set)
        log.info("Starting Airflow. Its logs are in %s.", self.airflow.logs)
        self._serving = thread.submit(self._serve, pages_first)

    def when_serving(self, action: Callable[[], None]) -> None:
        """At once if the pages are served, and otherwise from the thread, as soon as they are."""
        self._serving.add_done_callback(lambda served: None if served.exception() else action())

    def schedule(self, paused: Sequence[str] = ()) -> Airflow:
        """Wait until the DAGs are loaded, and start running all but the `paused` ones."""
        with show_progress(lambda: "Still starting...", every_seconds=10):
            self._serving.result()
            self._wait_until(_has_dags)
        for dag_id in paused:
            self.airflow.set_paused(dag_id, True)
        # Tasks report to the API server, so none may be scheduled before it answers.
        self._start_part("scheduler", "--skip-serve-logs")
        return self.airflow

    def _serve(self, pages_first: bool) -> None:
        migrated = self._folder / f"migrated-{version('apache-airflow-core')}"
        if not (migrated.exists() and (self._folder / "airflow.db").exists()):
            migration = self._start("db", "migrate")
            while migration.poll() is None:
                self._pause()
            if migration.returncode:
                raise CrowdtraceError(
                    f"Airflow could not set up its database. See {self.airflow.logs / 'db.log'}."
                )
            migrated.touch()
        self._start_part("api-server")
        if pages_first:
            # The first request also loads the pages' code, which would otherwise keep the user waiting.
            self._wait_until(lambda api: api.get("/crowdtrace/overview").is_success)
        self._start_part("dag-processor")

    def _start_part(self, name: str, *arguments: str) -> None:
        self.airflow.processes[name] = self._start(name, *arguments)

    def _start(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (self.airflow.logs / f"{name}.log").open("ab") as output:
            # In a session of its own, Ctrl-C reaches only us, and we stop the parts in order.
            process = subprocess.Popen(
                [sys.executable, "-m", "airflow", name, *arguments],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                umask=OWNER_ONLY_UMASK,
            )
        self._processes.callback(_stop, process)
        return process

    def _wait_until(self, is_ready: Callable[[httpx.Client], bool]) -> None:
        give_up_at, address = time.monotonic() + _START_SECONDS, httpx.URL(self.airflow.url)
        while time.monotonic() < give_up_at:
            self.airflow.check_alive()
            # Making an HTTP client costs far more than a refused connection.
            with suppress(OSError, httpx.HTTPError):
                socket.create_connection((address.host, address.port or 80)).close()
                with self.airflow.api() as api:
                    if is_ready(api):
                        return
                self._pause(1)
            self._pause()
        raise CrowdtraceError(
            f"Airflow was not ready after {_START_SECONDS} seconds. See {self.airflow.logs}."
        )

    def _pause(self, seconds: float = 0.1) -> None:
        if self._stopping.wait(seconds):
            raise CrowdtraceError("Airflow was stopped while it started.")


@contextmanager
def starting_airflow(home: Home, port: int, *, pages_first: bool = False) -> Iterator[Startup]:
    """Port 0 stands for any free one. With `pages_first`, no DAG is loaded until the pages are served."""
    with sole_user_of(home.folder("airflow")), ExitStack() as running:
        yield Startup(home, port, running, pages_first)


@contextmanager
def running_airflow(home: Home, port: int) -> Iterator[Airflow]:
    """Yield once the UI answers and the DAGs are loaded."""
    with starting_airflow(home, port) as startup:
        yield startup.schedule()


def _environment(home: Home, folder: Path, port: int) -> dict[str, str]:
    keys = _kept_secrets(folder / "keys.json", "jwt", "api", "fernet", size=64)
    url = f"http://127.0.0.1:{port}"
    adjustable = {
        # Harvests and crawls can fill nine slots; the other two stay free for the watch.
        "CORE__PARALLELISM": "11",
        "CORE__LOAD_EXAMPLES": "False",
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "API__INSTANCE_NAME": "Crowdtrace",
        "API__THEME": json.dumps({"globalCss": _STYLES}),
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
        "CORE__DAGBAG_IMPORT_TIMEOUT": "120",
        "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "180",
    }
    fixed = {
        "CORE__DAGS_FOLDER": str(_shipped("dags")),
        "CORE__PLUGINS_FOLDER": str(_shipped("plugins")),
        "CORE__EXECUTOR": "LocalExecutor",
        "CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "CORE__FERNET_KEY": urlsafe_b64encode(keys["fernet"][:32].encode()).decode(),
        "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(folder / "passwords.json"),
        "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{folder / 'airflow.db'}",
        "DATABASE__SQL_ALCHEMY_CONNECT_ARGS": "crowdtrace.orchestration.sqlite.CONNECT_ARGS",
        "DATABASE__SQL_ALCHEMY_CONNECT_ARGS_ASYNC": "crowdtrace.orchestration.sqlite.ASYNC_CONNECT_ARGS",
        # Airflow sets the modes of task logs itself, whatever the umask.
        "LOGGING__FILE_TASK_HANDLER_NEW_FOLDER_PERMISSIONS": "0o700",
        "LOGGING__FILE_TASK_HANDLER_NEW_FILE_PERMISSIONS": "0o600",
        "API__HOST": "127.0.0.1",
        "API__PORT": str(port),
        "API__BASE_URL": url,
        "API__SECRET_KEY": keys["api"],
        "API_AUTH__JWT_SECRET": keys["jwt"],
    }
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {
        **{f"AIRFLOW__{name}": value for name, value in adjustable.items()},
        # The demo's home is not the one that workers share.
        **{
            name: value
            for name, value in os.environ.items()
            if home.deployment.has_workers or name not in (STAGING, LEDGER)
        },
        **{f"AIRFLOW__{name}": value for name, value in fixed.items()},
        "AIRFLOW_HOME": str(folder),
        "CROWDTRACE_HOME": str(home.path),
        "no_proxy": f"{direct},127.0.0.1" if direct else "127.0.0.1",
    }


def _shipped(name: str) -> Path:
    """A wheel has the folder inside the package; a checkout has it at the top."""
    here = Path(__file__).parent
    return here / name if (here / name).is_dir() else here.parents[2] / name


def _kept_secrets(file: Path, *names: str, size: int = 12) -> dict[str, str]:
    if not file.exists():
        with write_atomically(file) as draft:
            draft.touch(mode=0o600)
            draft.write_text(json.dumps({name: secrets.token_urlsafe(size) for name in names}))
    kept: dict[str, str] = json.loads(file.read_text())
    return kept


def _free_port(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} ({os.strerror(error.errno or 0)}). Try --port."
        ) from error


def _has_dags(api: httpx.Client) -> bool:
    return all(api.get(f"/api/v2/dags/{dag_id}").is_success for dag_id in ALL_DAG_IDS)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End a part and all that it started. A task that is cut off resumes from its journal."""
    if process.poll() is not None:
        # Its workers may have outlived it.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return
    parent = psutil.Process(process.pid)
    family = [parent, *parent.children(recursive=True)]
    try:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.terminate()
        psutil.wait_procs(family, timeout=_STOP_SECONDS)
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
