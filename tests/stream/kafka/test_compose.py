"""compose.yaml and the Dockerfile, as far as they can be checked without a Docker engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module

import pytest
import yaml

from tests.stream.kafka.runs import whole
from tests.support import kafka_jars
from tests.support.kafka import NO_JAVA, JavaBroker, free_port, has_java, wait_for
from tests.support.kafka_stack import Service, as_bytes, http
from tests.support.parts import CACHE, ROOT, missing

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_ports_are_on_loopback_and_every_service_has_a_volume_and_a_health_check():
    assert [port for service in SERVICES.values() for port in service.get("ports", [])] == [
        "127.0.0.1:9092:9092",
        "127.0.0.1:8470:8470",
    ]
    assert all(service["volumes"] and service["healthcheck"]["test"] for service in SERVICES.values())
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{kafka_jars.VERSION}"


@pytest.mark.parametrize("service", ["worker", "server"])
def test_the_product_accepts_each_command(service):
    name, *arguments = SERVICES[service]["command"]
    given = import_module(f"tallystick_ledger.cli.commands.{name}").command.make_context(name, arguments).params
    assert "kafka:19092" in given.values()
    assert f"127.0.0.1:{given['port']}/readyz" in SERVICES[service]["healthcheck"]["test"][-1]


@pytest.mark.integration
def test_docker_compose_accepts_the_file():
    command = ["docker", "compose"]
    if not shutil.which("docker") or subprocess.run([*command, "version"], capture_output=True).returncode:
        tools = CACHE / "docker-compose"
        command = [tools / "bin" / "docker-compose"]
        if not command[0].exists():
            if not shutil.which("micromamba"):
                missing("Install Docker Compose, or micromamba so that this test can.")
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", tools, "-c", "conda-forge", "docker-compose"], check=True
            )
    result = subprocess.run([*command, "config", "--format", "json"], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["services"].keys() == {"kafka", "worker", "server"}


@pytest.mark.integration
def test_the_services_work_together_as_plain_processes(tmp_path):
    """Only addresses and folders are changed."""
    if not has_java():
        missing(NO_JAVA)
    ports = {port: str(free_port()) for port in ("9092", "19092", "9093", "8470", "8471")}

    def here(text, service):
        text = re.sub(r"0\.0\.0\.0|localhost|kafka(?=:)", "127.0.0.1", text)
        text = re.sub(r"\b\d{4,5}\b", lambda number: ports.get(number[0], number[0]), text)
        return re.sub(r"^(/var/lib/kafka)?/data$", str(tmp_path / f"{service}-volume"), text)

    variables = SERVICES["kafka"]["environment"].items()
    settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): here(value, "kafka") for name, value in variables
    }
    broker, started = JavaBroker(tmp_path / "kafka", 1, int(ports["9092"]), settings), []
    try:
        broker.format("dGFsbHlzdGljay10ZXN0cw")
        broker.start()
        for name, port in (("worker", "8471"), ("server", "8470")):
            arguments = [here(argument, name) for argument in SERVICES[name]["command"]]
            started.append(Service(arguments, ports[port], tmp_path / f"{name}.log", {}))
        for name, service in zip(("worker", "server"), started, strict=True):
            service.wait()
            subprocess.run([sys.executable, "-c", here(SERVICES[name]["healthcheck"]["test"][-1], name)], check=True)
        url = started[1].url
        assert http(f"{url}/api/v1/events", b"\n".join(map(as_bytes, whole("r", lost=1))))[0] == 202
        query = b'{"sql": "select verdict from seals"}'
        wait_for(lambda: "unbalanced" in http(f"{url}/api/v1/sql", query)[1], "the seal")
        assert [service.stop() for service in started] == [0, 0]
    finally:
        for service in started:
            service.process.kill()
        broker.kill()


@pytest.mark.integration
def test_the_dockerfile_copies_all_that_its_install_needs(tmp_path):
    uv = shutil.which("uv") or shutil.which(ROOT / ".tools" / "bin" / "uv") or missing("Run `make setup` to get uv.")
    source, target = tmp_path / "source", tmp_path / "installed"
    source.mkdir()
    allowed = (ROOT / ".dockerignore").read_text().split()
    environment = os.environ | {"UV_PROJECT_ENVIRONMENT": str(target), "UV_PYTHON": sys.executable}
    for step, *words in (
        shlex.split(line) for line in (ROOT / "Dockerfile").read_text().splitlines() if line[:1].isupper()
    ):
        if step == "COPY" and not words[0].startswith("--from"):
            for name in words[:-1]:
                assert f"!{name}" in allowed
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / words[-1])
        elif step == "RUN" and words[0] == "uv":
            subprocess.run([uv, *words[1:], "--quiet"], cwd=source, env=environment, check=True)
    shutil.rmtree(source)
    imports = "import apprise, tallystick_stream.worker.process, tallystick_ledger.ingest.kafka.host"
    subprocess.run([target / "bin" / "python", "-I", "-c", imports], check=True)
    subprocess.run([target / "bin" / "tallystick", "serve", "--help"], check=True, capture_output=True)
