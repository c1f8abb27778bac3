"""``cytowas.plan``."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import journal
from cytowas.api.plan.running import Work, run_jobs
from cytowas.api.result import REPORT, Result, current_run, files_among, verb
from cytowas.association.disclosure import SHARE
from cytowas.association.inputs import Inputs
from cytowas.association.plans import share
from cytowas.association.plans.finished import ANALYSES, Finished, fingerprints, refuse_strangers
from cytowas.association.plans.jobs import EVERYONE, Job, check_jobs
from cytowas.association.plans.reading import Plan, PlanSource, naming_keys, read_plan
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError, listing
from cytowas.io import as_path
from cytowas.io.output import check_folder, check_free, reserved
from cytowas.options import Memory, Scheduler
from cytowas.progress import track

if TYPE_CHECKING:
    from cytowas.report.page import Page

_UNFINISHED = ".cytowas-unfinished"
_COLUMNS = ("exposure", "model", "stratum", "n", "lambda", "hits", "status", "reason")
_FACTS = ("cpgs", "strict_hits", "null_lambda", "tested", "formula", "correction")
_MOST_WARNINGS = 10


@dataclass(frozen=True, eq=False)
class _Entry:
    """One analysis of the plan: its names, and what became of it."""

    names: dict[str, str]
    shared_names: dict[str, str]
    shared_file: str
    n: int | None
    failure: str | None = None
    record: Finished | None = None
    root: Path = Path()
    """The folder that has the record's files."""

    @property
    def row(self) -> dict[str, Any]:
        if (record := self.record) is None:
            return {**self.names, "n": self.n, "status": "failed" if self.failure else "ready", "reason": self.failure}
        facts, withheld = record.summary, record.summary["withheld"]
        return {
            **self.names,
            **facts,
            "n": facts["samples"],
            "status": "withheld" if withheld else "done",
            "reason": withheld and f"Not shared, because {withheld}.",
            "warnings": len(record.warnings),
            "folder": f"{ANALYSES}/{record.name}",
            "shared_file": record.shared_file and f"{SHARE}/{self.shared_file}",
        }


@dataclass(frozen=True, eq=False, repr=False)
class PlanResult(Result):
    """A plan's summary. The analyses' tables stay on disk, where hundreds of them fit."""

    _entries: tuple[_Entry, ...]
    _link: bool = False
    """Whether to link the analyses' files when saving, which is for files that are about to be removed."""

    @property
    def summary(self) -> pd.DataFrame:
        """Per analysis: ``exposure``, ``model``, ``stratum``, ``n``, ``lambda``, ``hits``, and its ``status``.

        That is ``done``; ``withheld`` if it is done but not shared; or ``failed``. ``reason`` explains the last two.
        """
        columns = [*_COLUMNS, *_FACTS, "warnings", "folder", "shared_file"]
        table = pd.DataFrame([entry.row for entry in self._entries], columns=columns)
        return table.astype(
            dict.fromkeys(["n", "hits", "cpgs", "strict_hits", "warnings"], "Int64") | {"lambda": float}
        )

    def results(self, exposure: str, model: str, stratum: str = EVERYONE) -> pd.DataFrame:
        """One analysis's results, as :func:`ewas` gives them. A stratum reads ``"sex=F"``."""
        wanted = {"exposure": exposure, "model": model, "stratum": stratum}
        if (entry := next((each for each in self._entries if each.names == wanted), None)) is None:
            known = (str(tuple(each.names.values())) for each in self._entries)
            raise InputError(f"The plan has no analysis {tuple(wanted.values())}. It has {listing(known)}.")
        if entry.record is None:
            raise InputError(f"That analysis has no results. {entry.failure or 'The plan was only checked.'}")
        file = entry.root / ANALYSES / entry.record.name / "results.csv"
        return pd.read_csv(file, index_col=0, dtype={"chr": str, "gene": str})

    def _write(self, folder: Path) -> None:
        super()._write(folder)
        (folder / SHARE).mkdir()
        summary, table_one = [], []
        for entry in self._entries:
            if (record := entry.record) is None:
                summary.append({**entry.shared_names, "status": entry.row["status"]})
                continue
            record.place(entry.root, folder, entry.shared_file, self._link)
            summary.append({**entry.shared_names, **record.shared, "file": record.shared_file and entry.shared_file})
            table_one += [entry.shared_names | row for row in record.table_one]
        share.write_overview(folder / SHARE, summary, table_one)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"summary.csv": self.summary}

    def _summary(self) -> dict[str, Any]:
        status = self.summary["status"]
        return {"analyses": len(status), **{name: int((status == name).sum()) for name in ("failed", "withheld")}}

    def _page(self) -> "Page":
        from cytowas.report.association.plan import plan_page

        return plan_page(self.summary, [entry.record for entry in self._entries])


@verb("plan")
def plan(
    plan: PlanSource,
    output: str | os.PathLike[str] | None = None,
    *,
    check: bool = False,
    report: bool = True,
    threads: int | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> PlanResult:
    """Run an analysis plan: each model, for each exposure, in everyone and in each stratum.

    Parameters
    ----------
    plan
        A TOML file, or a dictionary with the same keys. It names ``betas`` and ``samples`` once, may list
        ``exposures`` and ``strata``, and has ``models``, whose keys are the options of :func:`ewas`.
        ``docs/plans.md`` describes it.
    output
        The folder to write to. Analyses that it already holds are not run again, so an interrupted plan resumes.
        Without it, the results are kept in a temporary folder until you ``save`` them.
    check
        Only check the plan and build its models. The summary has each analysis's ``n``, or why it would fail.
    report
        Write ``report.html`` in ``output``.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.
    scheduler
        A Dask scheduler's address or a client, whose workers share this machine's files.

    Raises
    ------
    InputError
        If the plan has a mistake, its inputs cannot be used, or none of its analyses can be done.
    """
    parsed = read_plan(plan)
    data = {each.name: getattr(parsed.data, each.name) for each in fields(parsed.data)}
    named = files_among(data | {model.name: model.keys for model in parsed.models})
    run = replace(current_run(), inputs=current_run().inputs | named)
    run.inputs.pop("output", None)
    folder = None if output is None or check else as_path(output).absolute()
    if scheduler is not None and folder is None and not check:
        raise InputError("On a cluster, give an output folder that the workers can reach.")
    with ExitStack() as stack:
        if folder is not None:
            check_folder(folder)
            stack.enter_context(reserved(folder))
            check_free(folder, "plan", ["summary.csv", SHARE, ANALYSES, *[REPORT] * report], run.inputs.values())
            refuse_strangers(folder)
        with naming_keys():
            inputs = Inputs.read(parsed.data)
        designs = check_jobs(parsed, inputs)
        entries = _entries(parsed, inputs, designs)
        if check:
            return PlanResult(run, tuple(entries.values()))
        unfinished = Path(tempfile.mkdtemp(prefix="cytowas-")) if folder is None else folder / _UNFINISHED
        if folder is None:
            weakref.finalize(run, shutil.rmtree, unfinished, ignore_errors=True)
        ready = {job: design for job, design in designs.items() if isinstance(design, Design)}
        hashes = {job.name: text for job, text in fingerprints(ready, parsed.data, inputs, parsed.layout).items()}
        work = Work(inputs, data, parsed.layout, unfinished, hashes, share.revealing_strata(designs))
        _complete(entries, ready, work, folder or unfinished)
        if folder is None:
            return PlanResult(run, tuple(entries.values()))
        PlanResult(run, tuple(entries.values()), _link=True).save(folder, report=report)
        shutil.rmtree(unfinished, ignore_errors=True)
    return PlanResult(run, tuple(_moved(entry, folder) for entry in entries.values()))


def _entries(parsed: Plan, inputs: Inputs, designs: Mapping[Job, Design | str]) -> dict[str, _Entry]:
    """The analyses by name, before any is run. Those whose models cannot be built have already failed."""
    files, ids, entries = parsed.layout.files(list(designs)), inputs.matrix.samples.tolist(), {}
    for job, design in designs.items():
        names = {"exposure": job.exposure, "model": job.model.name, "stratum": job.stratum}
        n, failure = (None, design) if isinstance(design, str) else (len(design.samples), None)
        entries[job.name] = _Entry(names, share.labels(job, ids), files[job.name], n, failure)
    _tell_failures({job.title: design for job, design in designs.items() if isinstance(design, str)}, len(designs))
    journal.note(f"Checked {len(designs):,} analyses: {sum(not each.failure for each in entries.values()):,} can run.")
    return entries


def _complete(entries: dict[str, _Entry], ready: Mapping[Job, Design], work: Work, earlier: Path) -> None:
    """Take each analysis from an earlier run, whole or interrupted, or else run it."""
    for name, fingerprint in work.fingerprints.items():
        for root in (earlier, work.folder):
            if record := Finished.find(root, name, fingerprint):
                entries[name] = replace(entries[name], record=record, root=root)
    left = {job: design for job, design in ready.items() if entries[job.name].record is None}
    journal.count("analyses_resumed", len(ready) - len(left))
    if len(left) < len(ready):
        journal.note(f"Took {len(ready) - len(left):,} of {len(ready):,} analyses from an earlier run.")
    for part in (ANALYSES, SHARE):
        (work.folder / part).mkdir(parents=True, exist_ok=True)
    titles, failures = {job.name: job.title for job in ready}, {}
    for name, outcome in track(run_jobs(left, work), "Running the analyses", len(left)):
        if isinstance(outcome, str):
            entries[name], failures[titles[name]] = replace(entries[name], failure=outcome), outcome
        else:
            entries[name] = replace(entries[name], record=outcome, root=work.folder)
    _tell_failures(failures, len(ready))


def _tell_failures(reasons: Mapping[str, str], n_analyses: int) -> None:
    """Warn of the first few reasons, each once. It is an error if every analysis has one."""
    lines = [
        f"{listing(title for title in reasons if reasons[title] == reason)} cannot be done. {reason}"
        for reason in list(dict.fromkeys(reasons.values()))[:_MOST_WARNINGS]
    ]
    if len(reasons) == n_analyses:
        raise InputError("\n".join(["None of the plan's analyses can be done.", *lines]))
    for line in lines:
        journal.warn(line)


def _moved(entry: _Entry, folder: Path) -> _Entry:
    return replace(entry, record=entry.record and entry.record.shared_as(entry.shared_file), root=folder)
