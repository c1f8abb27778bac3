"""Runs a plan's analyses, on the run's threads or its cluster. Each is an ``ewas``, saved as soon as it ends."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from math import ceil
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.api.ewas import EwasResult, analysed
from cytowas.api.result import verb
from cytowas.association import disclosure
from cytowas.association.disclosure import SHARE
from cytowas.association.inputs import Inputs
from cytowas.association.plans import share
from cytowas.association.plans.finished import ANALYSES, Finished
from cytowas.association.plans.jobs import Job
from cytowas.association.plans.layout import ShareLayout
from cytowas.association.plans.reading import naming_keys
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError
from cytowas.matrix.cluster import reuse_freed_memory
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.resources import current, spare_memory
from cytowas.matrix.reuse import Commons, of_samples, reusing
from cytowas.options import Memory, Scheduler

Outcome: TypeAlias = tuple[str, Finished | str]
"""An analysis's name, and its record or the reason why it failed."""
_QQ_POINTS, _STRONGEST = 200, 5
# A batch's exposures share passes over the matrix, and each makes the others' fits a little slower.
_BATCH = 34
# More tasks would even out the load of unlike analyses, but each repeats the steps that its analyses share.
_TASKS_PER_THREAD = 2
# Measured: an analysis's columns, with the temporary arrays of its tests and files.
_BYTES_PER_CPG = 800


@dataclass(frozen=True, eq=False)
class Work:
    """What every analysis of a plan is given."""

    inputs: Inputs
    data: Mapping[str, Any]
    """The options that the inputs were read with."""
    layout: ShareLayout
    folder: Path
    fingerprints: Mapping[str, str]
    revealing: Collection[str]
    """The analyses to withhold for the sake of another."""


def run_jobs(designs: Mapping[Job, Design], work: Work) -> Iterator[Outcome]:
    """Run the analyses. Those of one model in the same samples go together, to share what they have in common."""
    groups = defaultdict(list)
    for job, design in designs.items():
        groups[job.model, tuple(design.samples)].append(job)
    placed = [(number, job, designs[job]) for number, jobs in enumerate(groups.values()) for job in jobs]
    client = current.get().client
    slots = sum(client.nthreads().values()) if client is not None and work.inputs.matrix.in_shared_files else 0
    # With many more workers than analyses, each analysis's blocks are spread instead.
    if not 0 < slots <= 2 * len(placed):
        return _run_groups(work, placed)
    # Each task carries its own inputs: Dask would queue tasks that share one on the worker that holds it.
    size = -(-len(placed) // (min(_TASKS_PER_THREAD, len(groups)) * slots))
    parcels = (cloudpickle.dumps((work, placed[start : start + size])) for start in range(0, len(placed), size))
    tasks = [client.submit(_run_analyses, parcel, pure=False) for parcel in parcels]
    return chain.from_iterable(task.result() for task in tasks)


def _run_analyses(parcel: bytes) -> list[Outcome]:
    reuse_freed_memory()
    return list(_run_groups(*cloudpickle.loads(parcel)))


def _run_groups(work: Work, placed: Sequence[tuple[int, Job, Design]]) -> Iterator[Outcome]:
    for _, members in groupby(placed, itemgetter(0)):
        yield from _run_group(work, {job: design for _, job, design in members})


def _run_group(work: Work, designs: Mapping[Job, Design]) -> Iterator[Outcome]:
    """In each batch, the first analysis has every thread for the common steps. If enough follow, each then has one."""
    jobs, resources = list(designs), current.get()
    if len(jobs) == 1 or resources.client is not None:
        yield from (_attempt(work, None, job) for job in jobs)
        return
    size, shared = ceil(len(jobs) / ceil(len(jobs) / _BATCH)), Commons(work.inputs.matrix, pd.DataFrame())
    for start in range(0, len(jobs), size):
        first, *others = batch = jobs[start : start + size]
        tested = pd.concat([designs[job].columns.iloc[:, -designs[job].n_tested :] for job in batch], axis=1)
        shared.exposures = (tested - tested.mean()) / (tested.std() * np.sqrt(len(tested)))
        run = partial(_attempt, work, shared)
        yield run(first)
        room = spare_memory() > resources.threads * _BYTES_PER_CPG * len(work.inputs.matrix.cpgs)
        yield from (map_in_order if room and len(others) >= resources.threads else map)(run, others)


def _attempt(work: Work, shared: Commons | None, job: Job) -> Outcome:
    resources, folder = current.get(), work.folder / ANALYSES / job.name
    memory = int(resources.memory) if np.isfinite(resources.memory) else None
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with reusing(shared):
            record = _analyse(work, job, {**work.data, **job.keys}, resources.threads, memory, resources.client)
    except (ValueError, ArithmeticError) as error:
        return job.name, str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    record.write(work.folder)
    return job.name, record


@verb("ewas")
def _analyse(
    work: Work, job: Job, options: Mapping[str, Any], threads: int, memory: Memory, scheduler: Scheduler
) -> Finished:
    """A verb of its own, so that it runs alike in any thread or worker, and its ``options`` are recorded."""
    with naming_keys(), journal.recording(logged=False) as entries:
        study = job.study(work.inputs)
        study = replace(study, matrix=of_samples(work.inputs.matrix, study.matrix.samples))
        result = analysed(study, job.options, for_report=job.options.figures)
        run = result.run
        arguments = {**run.arguments["options"], "stratum": job.stratum, "threads": threads, "memory": memory}
        inputs = {name.removeprefix("options "): path for name, path in run.inputs.items()}
        result = replace(result, run=replace(run, arguments=arguments, inputs=inputs, journal=entries, rounded=True))
        folder = result.save(work.folder / ANALYSES / job.name, report=False)
    stratum = "" if job.members is None else f"The analysis was restricted to the stratum {job.stratum}. "
    (folder / "methods.txt").write_text(f"{stratum}{result.methods}\n", encoding="utf-8")
    return _finished(work, job, result)


def _finished(work: Work, job: Job, result: EwasResult) -> Finished:
    """Write the analysis's shared table, and keep the little that the summary and the report need."""
    study, analysis, ids = result._study, result._analysis, work.inputs.matrix.samples.tolist()
    min_group, table = job.options.min_group, result.results
    shared: dict[str, Any] = {"status": "withheld"}
    file, table_one = None, []
    withheld = disclosure.reason_to_withhold(analysis.adjusted.design, min_group, f"{job.title} {job.name}", ids)
    if job.name in work.revealing:
        withheld = "subtracting it from the analysis of everyone would give a small group in another stratum"
    if withheld is None:
        path = work.folder / SHARE / (file := job.name + work.layout.ending)
        # An earlier file of this name may be linked into a finished folder.
        path.unlink(missing_ok=True)
        shared = share.summary_row(job, study, analysis, list(work.inputs.sheet.columns), ids)
        shared["cpgs"] = share.write_results(study, analysis, min_group, work.layout, path)
        table_one = disclosure.safe_table_one(result.table_one, min_group, ids).reset_index().to_dict("records")

    p = table["p"].to_numpy()
    ordered = np.sort(p[~np.isnan(p)])
    ranks = np.unique(np.geomspace(1, len(ordered), _QQ_POINTS).round().astype(int))
    strongest = table[p <= ordered[:_STRONGEST][-1]].sort_values("p").head(_STRONGEST)
    strongest = strongest.filter(["gene", "effect", "se", "p", "fdr"]).rename_axis("cpg").reset_index()
    return Finished(
        job.name,
        work.fingerprints[job.name],
        {**result._summary(), "formula": analysis.adjusted.design.formula, "withheld": withheld},
        list(result.run.journal.warnings),
        list(analysis.methods),
        [ranks.tolist(), ordered[ranks - 1].tolist()],
        strongest.astype(object).where(strongest.notna(), None).to_dict("records"),
        shared,
        table_one,
        file,
    )
