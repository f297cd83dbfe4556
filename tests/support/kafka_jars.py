"""Apache Kafka's own jars, pinned by hash in `kafka_jars.sha256` and cached after the first use."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from tests.support.parts import CACHE

VERSION = "4.3.2"
PINNED = dict(line.split()[::-1] for line in Path(__file__).with_suffix(".sha256").read_text().splitlines())
MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"

_POM = f"""<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion><groupId>tests</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>"""


def jars():
    """The folder of jars. Maven fetches them where it is installed, as it knows the user's mirrors; else Python."""
    folder = CACHE / f"kafka-{VERSION}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                repository = os.environ.get("TALLYSTICK_TEST_MAVEN_URL")
                if not repository:
                    repository = _through_maven(Path(scratch)) if shutil.which("mvn") else MAVEN_CENTRAL
                download(repository, Path(scratch, "jars"))
                Path(scratch, "jars").rename(folder)
    return folder


def download(repository, folder):
    folder.mkdir()
    for path, pinned in PINNED.items():
        with urllib.request.urlopen(f"{repository.rstrip('/')}/{path}", timeout=60) as response:
            jar = response.read()
        if hashlib.sha256(jar).hexdigest() != pinned:
            raise ValueError(f"{path} from {repository} does not have its pinned hash.")
        (folder / Path(path).name).write_bytes(jar)


def _through_maven(scratch):
    (scratch / "pom.xml").write_text(_POM)
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
    options = ["-DoutputDirectory=repository", "-Dmdep.useRepositoryLayout=true", "-DincludeScope=runtime"]
    subprocess.run(["mvn", "-q", "-B", goal, *options], cwd=scratch, check=True, timeout=280)
    return (scratch / "repository").as_uri()
