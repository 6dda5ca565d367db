"""The services of docker-compose.yaml as plain processes.

Each gets the file's command and settings. Its container becomes a folder of its own, which has the volumes
that the file mounts and no others. Host names become loopback ports.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from crowdtrace.orchestration.dag_list import ALL_DAG_IDS
from crowdtrace.orchestration.launcher import Airflow
from tests.processes import kill_all
from tests.servers.processes import free_port, program, running, running_postgres, running_redis, running_s3

ROOT = Path(__file__).parents[2]


def configuration(folder, **variables):
    """What `docker-compose config` makes of the file, with new secrets and these lines in .env."""
    shutil.copy(ROOT / "docker-compose.yaml", folder)
    subprocess.run(["make", "--silent", "--file", ROOT / "Makefile", ".env"], cwd=folder, check=True)
    with (folder / ".env").open("a") as file:
        file.writelines(f"{name}='{value}'\n" for name, value in variables.items())
    return json.loads(compose_config(folder, check=True).stdout)["services"]


def compose_config(folder, check):
    command = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True, check=check)


class Container:
    def __init__(self, name, service, folder, replacements):
        self.name, self._service, self.disk = name, service, folder / name
        self._replacements = {
            **replacements,
            "/crowdtrace/": f"{self.disk}/",
            "/source/": f"{ROOT}/",
            "$$": "$",
        }
        self._volumes, self.log, self._running = folder / "volumes", folder / f"{name}.log", ExitStack()

    def start(self):
        self.disk.mkdir(exist_ok=True)
        for volume in self._service["volumes"]:
            inside = self.disk / Path(volume["target"]).name
            if volume["type"] == "volume" and not inside.exists():
                (self._volumes / volume["source"]).mkdir(parents=True, exist_ok=True)
                inside.symlink_to(self._volumes / volume["source"])
        command = list(map(self._local, self._service["command"]))
        self.process = self._running.enter_context(running(command, self.log, kill_all, **self._options))
        return self

    def kill(self):
        self._running.close()

    def run(self, *command):
        return subprocess.run(
            list(map(self._local, command)), capture_output=True, text=True, **self._options
        )

    def wait_until_healthy(self):
        kind, *check = self._service["healthcheck"]["test"]
        for _ in range(60):
            if not self.run(*(("sh", "-c") if kind == "CMD-SHELL" else ()), *check).returncode:
                return
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(5)
        raise AssertionError(f"{self.name} is not healthy. See {self.log}.")

    @property
    def is_busy(self):
        return any(self.disk.glob("home/work/*"))

    @property
    def _options(self):
        given = {name: self._local(value) for name, value in self._service["environment"].items()}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
        return {
            "env": {**given, "PATH": path, "HOSTNAME": self.name, "HOME": str(self.disk)},
            "cwd": self.disk,
        }

    def _local(self, text):
        return re.sub("|".join(map(re.escape, self._replacements)), lambda m: self._replacements[m[0]], text)


class Lab:
    def __init__(self, containers, url, database):
        self.containers, self.database = containers, database
        self.workers = [one for name, one in containers.items() if name.startswith("worker")]
        self.home = (containers["store-worker"].disk / "home").resolve()
        passwords = json.loads((self.home / "passwords.json").read_text())
        self.airflow = Airflow(url, passwords, {}, self.home)


@contextmanager
def running_lab(folder):
    with ExitStack() as stack:
        port = free_port()
        # A scheduled run would disturb the comparison with one machine.
        manual = {"AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False"}
        services = configuration(
            folder, CROWDTRACE_PORT=port, **stack.enter_context(running_s3(folder)), **manual
        )
        postgres, redis = services.pop("postgres"), services.pop("redis")
        database = stack.enter_context(running_postgres(folder, *postgres["command"][1:]))
        replacements = {
            services["worker"]["environment"]["CROWDTRACE_LEDGER"]: database,
            "redis:6379": stack.enter_context(running_redis(folder, *redis["command"][1:])),
            "api-server:8080": f"127.0.0.1:{port}",
        }
        containers = {}
        for name, service in services.items():
            service["environment"] |= {"AIRFLOW__API__HOST": "127.0.0.1", "AIRFLOW__API__PORT": port}
            count = service.get("deploy", {}).get("replicas")
            for own in [f"{name}-{number + 1}" for number in range(count)] if count else [name]:
                containers[own] = Container(own, service, folder, replacements)
                stack.callback(containers[own].kill)
        migration = containers.pop("migrate").start()
        assert migration.process.wait() == 0, migration.log.read_text()
        for container in [container.start() for container in containers.values()]:
            container.wait_until_healthy()
        lab = Lab(containers, f"http://127.0.0.1:{port}", database)
        _wait_for_dags(lab.airflow)
        yield lab


def _wait_for_dags(airflow):
    for _ in range(120):
        with suppress(httpx.HTTPError), airflow.api() as api:
            if api.get("/api/v2/dags").raise_for_status().json()["total_entries"] == len(ALL_DAG_IDS):
                return
        time.sleep(2)
    raise AssertionError("The DAGs were not loaded.")
