"""Runs in Airflow's environment: import a folder of DAGs, and write down what Airflow made of them."""

import json
import sys
from pathlib import Path

from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

bag = DagBag(sys.argv[1])
assert not bag.import_errors, bag.import_errors
found = {}
for dag in bag.dags.values():
    stored = DagSerialization.to_dict(dag)["dag"]
    found[dag.dag_id] = {"timetable": stored["timetable"], "tasks": {}}
    for task in dag.tasks:
        task.render_template_fields({})
        found[dag.dag_id]["tasks"][task.task_id] = {
            "command": task.bash_command,
            "cwd": task.cwd,
            "after": sorted(task.upstream_task_ids),
            "outlets": [asset.name for asset in task.outlets],
            "settings": [task.retries, str(task.retry_delay), str(task.execution_timeout), task.owner, task.pool],
        }
Path(sys.argv[2]).write_text(json.dumps(found, default=str))
