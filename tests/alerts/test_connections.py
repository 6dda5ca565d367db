import json
import os
import subprocess
import sys

URL = "https://hooks.paper.test/a/B?key=1"
CONNECTIONS = {
    "in_password": (json.dumps({"conn_type": "generic", "password": URL}), URL),
    "in_host": (json.dumps({"conn_type": "http", "host": URL}), URL),
    "as_uri": (URL, URL),
    "mail": ("mailtos://me:p%40ss@paper.test:587/?to=desk", "mailtos://me:p%40ss@paper.test:587/?to=desk"),
    "in_parts": (json.dumps({"conn_type": "http", "host": "paper.test", "schema": "https"}), None),
    "empty": (json.dumps({"conn_type": "generic"}), None),
    "absent": (None, None),
}


def test_a_connection_gives_its_url(tmp_path):
    """In a process of its own, since importing Airflow takes over logging."""
    variables = {f"AIRFLOW_CONN_{name.upper()}": given for name, (given, _) in CONNECTIONS.items() if given}
    code = (
        "import json, sys; from crowdtrace.orchestration.connections import connection_url; "
        "print(json.dumps([connection_url(name) for name in sys.argv[1:]]))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, *CONNECTIONS], env={**os.environ, **variables, "AIRFLOW_HOME": tmp_path}
    )
    assert json.loads(output.splitlines()[-1]) == [url for _, url in CONNECTIONS.values()]
