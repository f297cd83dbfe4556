"""A real Airflow on loopback, with its database in a folder."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tests.support import environments
from tests.support.kafka import free_port, wait_for
from tests.support.parts import ROOT, TALLYSTICK

LOGIN = {"username": "ledger", "password": "not-a-secret"}


class Airflow:
    def __init__(self, home, **variables):
        self.home, self.dags, self._port = home, home / "dags", free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.dags.mkdir(parents=True)
        (home / "passwords.json").write_text(json.dumps({LOGIN["username"]: LOGIN["password"]}))
        settings = {
            "CORE__LOAD_EXAMPLES": False,
            "CORE__PARALLELISM": 2,
            "CORE__DAGBAG_IMPORT_TIMEOUT": 300,
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{LOGIN['username']}:op",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": home / "passwords.json",
            "API__BASE_URL": self.url,
            "API_AUTH__JWT_SECRET": "k" * 64,
        }
        self._programs = environments.programs(environments.AIRFLOW)
        settings = {f"AIRFLOW__{name}": value for name, value in settings.items()} | variables
        self._variables = environments.variables(self._programs, AIRFLOW_HOME=home, NO_PROXY="127.0.0.1", **settings)
        self._processes = []

    def imported(self):
        """What Airflow makes of the files in `dags`, by DAG."""
        answer = self.home / "answer.json"
        self._run("python", ROOT / "tests/ledger/workflows/schedule/probes/airflow_dags.py", self.dags, answer)
        return json.loads(answer.read_text())

    def try_once(self, dag):
        """Run a DAG with no scheduler, and return its log, whatever the outcome."""
        if not (self.home / "airflow.db").exists():
            self._run("airflow", "db", "migrate")
        variables = self._variables | {"PATH": f"{self._variables['PATH']}{os.pathsep}{Path(TALLYSTICK).parent}"}
        command = [self._programs / "airflow", "dags", "test", dag]
        done = subprocess.run(command, env=variables, cwd=self.home, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    @contextmanager
    def running(self):
        self._run("airflow", "db", "migrate")
        self._run("airflow", "dags", "reserialize")
        with ExitStack() as stack:
            stack.enter_context(self._service("api-server", "--host", "127.0.0.1", "--port", str(self._port)))
            stack.enter_context(self._service("scheduler", "--skip-serve-logs"))
            self._http = stack.enter_context(httpx.Client(base_url=self.url, timeout=120, trust_env=False))
            self._http.headers["Authorization"] = f"Bearer {self.wait_for(self._token, 'the API server')}"
            yield self

    def call(self, method, path, body=None):
        response = self._http.request(method, f"/api/v2{path}", json=body)
        assert response.is_success, response.text
        return response.json()

    def start(self, dag):
        self.call("PATCH", f"/dags/{dag}", {"is_paused": False})
        self.call("POST", f"/dags/{dag}/dagRuns", {"logical_date": None})

    def runs(self, dag):
        return self.call("GET", f"/dags/{dag}/dagRuns?order_by=id")["dag_runs"]

    def outcome(self, dag, number=1):
        """The state of each task, once that run of the DAG is over."""

        def finished():
            return [run for run in self.runs(dag)[number - 1 : number] if run["state"] in ("success", "failed")]

        (run,) = self.wait_for(finished, f"run {number} of {dag}")
        tasks = self.call("GET", f"/dags/{dag}/dagRuns/{run['dag_run_id']}/taskInstances")["task_instances"]
        return {task["task_id"]: task["state"] for task in tasks}

    def task_logs(self):
        return "".join(path.read_text() for path in Path(self.home, "logs").glob("dag_id=*/**/*.log"))

    def wait_for(self, condition, what):
        def logs():
            return "\n".join([what, *(path.read_text()[-3000:] for path in self.home.glob("*.log"))])

        def holds():
            assert all(process.poll() is None for process in self._processes), logs()
            return condition()

        return wait_for(holds, logs, seconds=400, every=1)

    def _token(self):
        with suppress(httpx.TransportError):
            return self._http.post("/auth/token", json=LOGIN).json()["access_token"]

    def _run(self, program, *arguments):
        return environments.output_of(self._programs / program, *arguments, env=self._variables, cwd=self.home)

    @contextmanager
    def _service(self, name, *options):
        with (self.home / f"{name}.log").open("w") as log:
            command = [self._programs / "airflow", name, *options]
            process = subprocess.Popen(command, env=self._variables, stdout=log, stderr=log, start_new_session=True)
        self._processes.append(process)
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Its workers are in its group.
            process.wait()
