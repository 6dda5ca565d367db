"""The pages of $CROWDTRACE_HOME on loopback, with no Airflow and no login. Run it to print its port."""

import socket

import uvicorn

from crowdtrace.web.app import create_app
from crowdtrace.web.toolkit.context import Visitor

if __name__ == "__main__":
    app = create_app(lambda: Visitor("reader", may_change=False), "/login")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
