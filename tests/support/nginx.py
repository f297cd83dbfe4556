"""A real nginx on loopback, as a reverse proxy."""

import os
import subprocess
from contextlib import contextmanager

from tests.support.environments import from_conda_forge
from tests.support.kafka import wait_for
from tests.support.kafka_stack import http

_KINDS_OF_TEMPORARY_FILE = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def proxying(port, locations, scratch):
    temporary = " ".join(f"{kind}_temp_path {scratch};" for kind in _KINDS_OF_TEMPORARY_FILE)
    # Started by root, it looks up a group `nobody`, which Debian lacks.
    user = "" if os.geteuid() else "user root;"
    (scratch / "nginx.conf").write_text(
        f"{user} daemon off; master_process off; pid {scratch}/nginx.pid; error_log stderr; events {{}}\n"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {locations} }} }}"
    )
    with subprocess.Popen([from_conda_forge("nginx") / "nginx", "-c", scratch / "nginx.conf"]) as process:
        try:
            wait_for(lambda: http(f"http://127.0.0.1:{port}/")[0], "nginx")
            yield
        finally:
            process.terminate()
