"""The jobs of one pipeline, drawn from a seed. Each writes the dataset of its own name."""

from dataclasses import dataclass

DAYS = (1, 2, 3)
STEPS = ("map", "map", "split", "split and keep", "shard", "stage", "aggregate")


@dataclass(frozen=True)
class Job:
    name: str
    source: "Job | None"
    """None if its rows come from outside, with a control total."""
    output: str
    """`daily` overwrites a partition, `whole` the dataset. `append` is safe to run again, and `blind append` is not."""
    steps: tuple = ()
    second: "Job | None" = None
    """Another daily input, for a union."""
    dimension: "Job | None" = None
    measures_dimension: bool = True
    style: str = "checked"
    """`careless` compares its write with nothing. `lineage` and `report` take no figures at all."""
    upkeep: str | None = None
    """What a second job does to its output in place: `compact`, `purge` or `upsert`."""
    has_bounds: bool = False
    by_currency: bool = False

    @property
    def appends(self):
        return self.output in ("append", "blind append")

    @property
    def takes_figures(self):
        return self.style in ("checked", "careless")

    @property
    def can_scan(self):
        """Whether it can do a backfill in one pass, with `partition_by`."""
        is_plain = self.style == "checked" and set(self.steps) <= {"map", "split", "shard"} and not self.second
        return is_plain and self.output == "daily" and self.source is not None


def pipeline(rng, prefix):
    jobs, by_currency = [], rng.random() < 0.3
    for number in range(rng.randint(3, 5)):
        daily = [job for job in jobs if job.output == "daily"]
        source = rng.choice([*jobs, jobs[-1], jobs[-1], None]) if jobs else None
        outputs = ["daily", "daily", "daily", "append", "blind append", "whole"]
        output = rng.choice(outputs) if source is None or source in daily else "whole"
        name = f"{prefix}{'abcde'[number]}"
        if source and output in ("daily", "whole") and rng.random() < 0.15:
            jobs.append(Job(name, source, output, style=rng.choice(["careless", "lineage", "report"])))
            continue
        others = [job for job in jobs if job is not source]
        partners = [job for job in others if job in daily] if output == "daily" else []
        second = rng.choice(partners) if partners and rng.random() < 0.2 else None
        dimension = rng.choice(others) if others and rng.random() < 0.35 else None
        jobs.append(
            Job(
                name,
                source,
                output,
                steps=tuple(dict.fromkeys(rng.choices(STEPS, k=rng.randint(0, 2)))),
                second=second,
                dimension=dimension,
                # To name a dataset that it also measures says no more than those measures do.
                measures_dimension=rng.random() < 0.5 or dimension is second,
                upkeep=rng.choice([None, "compact", "purge", "upsert"]) if "append" in output else None,
                has_bounds=source is None and output == "daily" and rng.random() < 0.4,
                by_currency=by_currency,
            )
        )
    return jobs
