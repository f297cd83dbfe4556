"""Installing each producer with the manual's own commands, from a copy of its sources."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support.parts import ROOT, missing

DRIVERS = Path(__file__).with_name("drivers")
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class Installed(NamedTuple):
    example: list
    """Runs the manual's example, which has no Kafka client."""
    driver: list


def manual(heading, language):
    """The first block of this language under a heading."""
    section = (ROOT / "docs/reference/producers.md").read_text().split(f"\n## {heading}\n")[1]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(f"Install {program} to run this test.")


def install(language, folder):
    clone, example, driver = folder / "clone", folder / "example", folder / "driver"
    built = shutil.ignore_patterns("target", "dist", "node_modules")
    shutil.copytree(ROOT / "producers" / language, clone / "producers" / language, ignore=built)
    example.mkdir()
    driver.mkdir()

    def shell(place, script):
        environment = os.environ | {"CLONE": str(clone), "DRIVERS": str(DRIVERS)}
        done = subprocess.run(["sh", "-ec", script], cwd=place, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return {"go": _go, "java": _java, "node": _node}[language](shell, example, driver)


def _go(shell, example, driver):
    need("go")
    (example / "main.go").write_text(manual("Go", "go"))
    shutil.copy(DRIVERS / "driver.go", driver)
    for place in (example, driver):
        shell(place, f"go mod init job\n{manual('Go', 'sh')}go build")
    return Installed([example / "job"], [driver / "job"])


def _java(shell, example, driver):
    need("mvn", "javac")
    (example / "LoadOrders.java").write_text(manual("Java", "java"))
    shell(example, manual("Java", "sh") + "javac -cp tallystick-0.1.0.jar LoadOrders.java")
    shell(
        driver,
        """mvn --quiet --file "$CLONE/producers/java" dependency:copy-dependencies -DoutputDirectory="$PWD"
        cp -r ../example/*.jar "$CLONE/producers/java/target/test-classes/tallystick" .
        javac -encoding UTF-8 -cp '.:*' -d . "$DRIVERS/Driver.java" """,
    )
    return Installed(
        [*JAVA, "-cp", f"{example}:{example}/*", "LoadOrders"], [*JAVA, "-cp", f"{driver}:{driver}/*", "Driver"]
    )


def _node(shell, example, driver):
    need("node", "npm")
    (example / "main.mjs").write_text(manual("Node", "js"))
    check = '"$CLONE/producers/node/node_modules/.bin/tsc" --noEmit --strict --checkJs --module nodenext main.mjs'
    shell(example, "npm init -y\n" + manual("Node", "sh") + check)
    shell(
        driver,
        """cp -r "$CLONE/producers/node/node_modules" "$DRIVERS/driver.mjs" .
        cp -r ../example/node_modules/tallystick node_modules
        cp "$CLONE/producers/node/dist/test/exact.js" exact.mjs""",
    )
    return Installed(["node", example / "main.mjs"], ["node", driver / "driver.mjs"])
