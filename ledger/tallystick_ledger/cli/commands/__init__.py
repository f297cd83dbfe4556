"""One module for each command, named as the command is. Each has a click command called `command`."""

# Every command, under what a person is doing with it, in the order of `tallystick --help`.
GROUPS = {
    "Record": ("reconcile", "exec", "checkpoint", "dbt", "measure", "pushdown", "emit", "flush", "apply", "scan"),
    "Look": ("demo", "alerts", "runs", "show", "gate", "diff", "lineage", "sql"),
    "Act": ("ack", "retract", "retire", "rename", "plan", "stale", "schedule"),
    "Prove": ("evidence", "verify", "head", "key", "atum"),
    "Operate": (
        "serve",
        "worker",
        "token",
        "notify",
        "doctor",
        "backup",
        "export",
        "prune",
        "redact",
        "rebuild",
        "move",
        "completion",
    ),
}
