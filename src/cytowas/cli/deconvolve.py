"""``cytowas deconvolve``."""

import sys

import cytowas
from cytowas.cli import shared


def deconvolve(
    betas: shared.Betas,
    panel: shared.Panel = "auto",
    method: shared.Method = "auto",
    values: shared.Values = "beta",
    output: shared.OptionalOutput = None,
    report: shared.Report = True,
    threads: shared.Threads = None,
) -> None:
    """Estimate each sample's cell fractions.

    Without -o, the fractions go to standard output.
    """
    from cytowas.io.output import write_csv

    result = cytowas.deconvolve(betas, panel=panel, method=method, values=values, threads=threads)
    if output is None:
        write_csv(result.fractions, sys.stdout.buffer)
    else:
        shared.save(result, output, report)
