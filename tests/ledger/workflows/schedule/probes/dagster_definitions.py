"""Runs in Dagster's environment: load a file of definitions, run its job if asked, and write down what happened."""

import json
import runpy
import sys
from pathlib import Path

import dagster as dg

defs = runpy.run_path(sys.argv[1])["defs"]
dg.Definitions.validate_loadable(defs)
specs = defs.resolve_all_asset_specs()
jobs = {spec.key: spec.metadata.get("job") for spec in specs}
found = {
    "edges": sorted({(jobs[d.asset_key], jobs[spec.key]) for spec in specs for d in spec.deps if jobs[d.asset_key]}),
    "schedules": [[one.cron_schedule, one.execution_timezone] for one in defs.schedules],
    "owners": sorted({owner for spec in specs for owner in spec.owners}),
}
if "--run" in sys.argv:
    with dg.DagsterInstance.ephemeral() as instance:
        tick = dg.evaluate_automation_conditions(defs, instance)
        result = defs.resolve_job_def("tallystick_job").execute_in_process(instance=instance, raise_on_error=False)
        found["failed"] = sorted(result.get_failed_step_keys())
        tick = dg.evaluate_automation_conditions(defs, instance, cursor=tick.cursor)
        found["requested"] = sorted({jobs[key] for key in jobs if tick.get_num_requested(key)})
Path(sys.argv[2]).write_text(json.dumps(found))
