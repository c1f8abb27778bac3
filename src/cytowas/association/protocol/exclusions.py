"""The account of the samples that a study leaves out, for its methods paragraph."""

import pandas as pd

from cytowas.association.options import StudyOptions
from cytowas.association.protocol import Selection
from cytowas.association.protocol.filters import CpgFilter
from cytowas.design.expressions import find_column
from cytowas.design.model_matrix import Design
from cytowas.design.outcome import columns_named
from cytowas.errors import counted, listing
from cytowas.io.text.delimited import MISSING
from cytowas.matrix.blocks import BlockMatrix
from cytowas.methods import Statement


def selection_of(
    options: StudyOptions, cpgs: CpgFilter, matrix: BlockMatrix, sheet: pd.DataFrame, subset: pd.Index, design: Design
) -> Selection:
    """What became of the samples of the ``sheet`` and the CpGs of the ``matrix``. It names no sample."""
    variables = sheet[columns_named(options.model, list(sheet.columns))]
    reasons = []
    if options.subset is not None:
        which = f"({options.subset})" if isinstance(options.subset, str) else "that was chosen"
        reasons.append(f"{len(sheet) - len(subset):,} outside the subset {which}")
    if len(incomplete := subset.difference(design.samples)):
        grouping = [] if options.group is None else [find_column(options.group, list(sheet.columns), "--group")]
        cells = sheet.loc[incomplete, list(dict.fromkeys([*variables, *grouping]))]
        gaps = cells.isna() | cells.apply(lambda column: column.astype(str).str.strip().isin(MISSING))
        reasons.append(f"{len(incomplete):,} with no value for {listing(cells.columns[gaps.any()], 99)}")
    text = f"Of {counted(len(sheet), 'sample')} with methylation values, the model left out {' and '.join(reasons)}"
    rows, statements = cpgs.apply(matrix)
    return Selection(variables, rows, (*[Statement(text)] * bool(reasons), *statements))
