"""Datasets as the assets of an engine, where each must have exactly one job behind it."""

from typing import NamedTuple

from tallystick_ledger.workflows.schedule.model import JobGraph, Link


class Asset(NamedTuple):
    dataset: str | None
    writer: str | None = None
    """Set for one writer's share of a dataset that has several, and alone for a job that is waited for as such."""

    @property
    def label(self) -> str:
        if self.dataset is None:
            return f"job {self.writer}"
        return self.dataset if self.writer is None else f"{self.dataset} by {self.writer}"


class Assets:
    def __init__(self, graph: JobGraph) -> None:
        self._graph = graph
        self._awaited = {link.writer for links in graph.links.values() for link in links if link.dataset is None}

    def made_by(self, job: str) -> list[Asset]:
        made = [self._share(dataset, job) for dataset in self._graph.jobs[job].outputs]
        return made + [Asset(None, job)] * (job in self._awaited)

    def of(self, link: Link) -> Asset:
        return Asset(None, link.writer) if link.dataset is None else self._share(link.dataset, link.writer)

    def sources(self, job: str) -> list[Asset]:
        """The inputs that no job of the graph writes."""
        return [Asset(dataset) for dataset in self._graph.jobs[job].inputs if not self._writers(dataset)]

    def labels(self) -> dict[Asset, str]:
        """Of every asset, in the order of the jobs. A dataset may be named just like another's share."""
        jobs = self._graph.jobs
        every = dict.fromkeys(asset for job in jobs for asset in (*self.sources(job), *self.made_by(job)))
        every |= {Asset(None, job): None for job in jobs if not jobs[job].outputs}
        taken = {asset.label for asset in every if asset.writer is None}
        found = {}
        for asset in every:
            label = asset.label
            while asset.writer is not None and label in taken:
                label += "'"
            taken.add(label)
            found[asset] = label
        return found

    def _share(self, dataset: str, writer: str) -> Asset:
        return Asset(dataset, writer if len(self._writers(dataset)) > 1 else None)

    def _writers(self, dataset: str) -> list[str]:
        return [job for job in self._graph.writers.get(dataset, ()) if job in self._graph.jobs]
