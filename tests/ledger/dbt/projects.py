"""A dbt project in a folder, with real dbt-core from an environment of its own."""

import json
import subprocess

import duckdb

from tests.support import environments
from tests.support.parts import TALLYSTICK


class Project:
    def __init__(self, folder):
        self.folder, self.ledger = folder, folder / "ledger"
        self.variables = environments.variables(
            environments.programs(environments.DBT),
            DO_NOT_TRACK=1,
            TALLYSTICK_URL=self.ledger,
            XDG_CACHE_HOME=folder / "cache",
        )

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def run(self, *command, status=0):
        done = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True, check=False)
        assert status is None or done.returncode == status, done.stdout[-6000:] + done.stderr[-6000:]
        return done

    def tallystick(self, *arguments, status=0):
        return self.run(TALLYSTICK, *arguments, status=status)

    def laws(self, command, *arguments, status=0):
        return json.loads(self.tallystick("dbt", command, *arguments, "--format", "json", status=status).stdout)

    def rows(self, sql):
        return [tuple(row.values()) for row in json.loads(self.tallystick("sql", sql, "--format", "json").stdout)]

    def alerts(self):
        return dict(self.rows("select coalesce(checkpoint, rule), message from alerts where state = 'firing'"))

    def in_duckdb(self, sql):
        with duckdb.connect(self.folder / "wh.duckdb") as database:
            database.execute(sql)
