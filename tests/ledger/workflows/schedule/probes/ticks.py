"""Runs in an engine's environment: the times at which its own scheduler would start each schedule."""

import json
import sys
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path


def airflow(cron, zone, start):
    import pendulum
    from airflow.timetables.trigger import CronTriggerTimetable

    timetable, moment = CronTriggerTimetable(cron, timezone=zone), pendulum.instance(start)
    timetable.validate()
    while True:
        yield (moment := timetable._get_next(moment))


def dagster(cron, zone, start):
    from dagster._utils.schedules import is_valid_cron_schedule, schedule_execution_time_iterator

    assert is_valid_cron_schedule(cron), cron
    return schedule_execution_time_iterator(start.timestamp(), cron, zone)


ticks, path = {"airflow": airflow, "dagster": dagster}[sys.argv[1]], Path(sys.argv[2])
found = [
    [int(tick.timestamp()) for tick in islice(ticks(cron, zone, datetime.fromtimestamp(start, UTC)), count)]
    for cron, zone, start, count in json.loads(path.read_text())
]
path.write_text(json.dumps(found))
