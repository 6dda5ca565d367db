"""Starting and stopping server programs on free loopback ports."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

INSTALLED = Path(__file__).parents[2] / ".servers"


def program(name):
    debian_postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [INSTALLED / "node" / "bin", *debian_postgres, os.environ["PATH"], "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    assert found, f"{name} is not installed. Run `make test-servers`."
    return found


@contextmanager
def running(command, log, stop=subprocess.Popen.terminate, **options):
    with log.open("ab") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        # In a session of its own, Ctrl-C reaches only the tests, which stop the servers in order.
        process = subprocess.Popen(command, start_new_session=True, **{**streams, **options})
    with process:
        try:
            yield process
        finally:
            try:
                stop(process)
                process.wait(30)
            finally:
                process.kill()


@contextmanager
def running_postgres(folder):
    """Yield the URL of an empty database."""
    data, log, port = folder / "postgres", folder / "postgres.log", free_port()
    data.mkdir()
    options = {"cwd": data}
    if os.geteuid() == 0:
        # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        os.chown(data, nobody.pw_uid, nobody.pw_gid)
        folder.chmod(0o711)
    create = [
        program("initdb"),
        "--no-sync",
        "--auth=trust",
        "--username=test",
        "--no-locale",
        "-EUTF8",
        data,
    ]
    subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
    serve = [program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
    with running(serve, log, lambda process: process.send_signal(signal.SIGINT), **options) as process:
        wait_for("ready to accept connections", log, process)
        yield f"postgresql://test@127.0.0.1:{port}/postgres"


@contextmanager
def running_redis(folder):
    """Yield its host and port."""
    log, port = folder / "redis.log", free_port()
    serve = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with running(serve, log, cwd=folder) as process:
        wait_for("ready to accept connections", log, process)
        yield f"127.0.0.1:{port}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def wait_for(words, log, process):
    give_up_at = time.monotonic() + 120
    while words not in log.read_text().lower():
        assert process.poll() is None, log.read_text()
        assert time.monotonic() < give_up_at, log.read_text()
        time.sleep(0.1)
