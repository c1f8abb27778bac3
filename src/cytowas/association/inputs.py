"""Turns the arguments of ``ewas`` and ``compare`` into a study."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from cytowas.association.settings import WITH_SORTED, WITHOUT_FACTORS, Settings, check_used
from cytowas.association.study import Study
from cytowas.deconvolution.catalogue import PanelSource, candidates
from cytowas.errors import InputError
from cytowas.io import Source, describe
from cytowas.io.annotation import read_annotation
from cytowas.io.betas import read_betas
from cytowas.io.cpg_list import read_cpg_table
from cytowas.io.cpgs import base_names
from cytowas.io.download import DownloadError
from cytowas.io.samples import read_samples
from cytowas.io.tables import read_table
from cytowas.model.formula import build_design
from cytowas.options import Correct, Method, PValues, Scale, Values, check_choice, check_count
from cytowas.selection.purified import read_purified

Controls: TypeAlias = Source | Collection[str]


def read_study(
    betas: Source,
    samples: Source,
    model: str,
    corrections: Sequence[Correct],
    *,
    test: str | None,
    panel: PanelSource,
    method: Method,
    purified: Source | None,
    controls: Controls | None,
    annotation: Source | None,
    factors: int | None,
    settings: Mapping[str, object] | None,
    values: Values,
    scale: Scale,
    p_values: PValues,
    seed: int,
) -> Study:
    """Check the options against the ``corrections`` that will run, and read the inputs."""
    for name in corrections:
        check_choice("correct", name, Correct)
    check_choice("method", method, Method)
    check_choice("scale", scale, Scale)
    check_choice("p_values", p_values, PValues)
    check_count("factors", factors, 0)
    if factors and set(corrections) <= set(WITHOUT_FACTORS):
        raise InputError(
            f"The correction {corrections[0]} uses no latent factors, so it cannot take --factors {factors}."
        )
    if method != "auto" and set(corrections) <= {"houseman", "minfi"}:
        raise InputError(f"{corrections[0]} has its own estimator. For --method {method}, use --correct reference.")
    if purified is not None:
        check_used("--sorted", WITH_SORTED, corrections)
        if not (isinstance(panel, str) and panel == "auto") and set(corrections) <= set(WITH_SORTED):
            raise InputError(f"{corrections[0]} takes its markers from --sorted or from --panel. Give one of them.")
    if controls is not None:
        check_used("--controls", ["ruv"], corrections)
    chosen = Settings.parse(settings or {}, corrections)

    # The small inputs come first, so that a mistake in them does not wait for a large file.
    try:
        panel = panels[0] if len(panels := candidates(panel)) == 1 else panel
    except DownloadError:
        # In a comparison, this is the failure only of the corrections that need the panel.
        if len(corrections) == 1:
            raise
    sheet = read_table(samples, "the sample sheet")
    control_names = None if controls is None else base_names(read_cpg_table(controls, "the control CpGs").index)
    matrix = read_betas(betas, values=values)
    design = build_design(model, read_samples(sheet, matrix.samples, describe(samples, "the sample sheet")), test)
    if annotation is not None:
        matrix = replace(matrix, annotation=read_annotation(annotation))
    reference = None if purified is None else read_purified(purified)
    matrix = matrix.select_samples(design.samples)
    return Study(matrix, design, scale, panel, method, factors, p_values, seed, reference, control_names, chosen)
