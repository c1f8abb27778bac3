"""Table 1: the model's variables in everyone, and in the samples that were analysed."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from cytowas.design.model_matrix import Design
from cytowas.design.variables import as_read
from cytowas.inference.descriptives import cases_in
from cytowas.io.sheets.tables import typed

_COLUMNS = ["variable", "level", "samples", "n", "missing", "percent", "mean", "sd", "median", "q1", "q3"]


def table_one(everyone: pd.DataFrame, fractions: pd.DataFrame | None, design: Design) -> pd.DataFrame:
    """For each set of samples, a row for each number, and for each level of any other variable.

    ``n`` counts the samples with a value, or at that level; ``percent`` is of those with a value. A number with only
    two values, or that the model takes as groups, has levels. No row has a minimum or maximum, which would be one
    person's value.
    """
    sets = {"all": everyone.index, "analysed": design.samples}
    if (cases := cases_in(design)) is not None:
        sets |= {"cases": design.samples[cases], "controls": design.samples[~cases]}
    variables = everyone if fractions is None else everyone.join(fractions.add_suffix(" fraction"))
    rows = [row for _, column in variables.items() for row in _rows(column, sets, design.coding)]
    return pd.DataFrame(rows, columns=_COLUMNS).set_index("variable")


def _rows(cells: pd.Series, sets: Mapping[str, pd.Index], coding: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    column = typed(cells)
    groups = any(text.startswith(f"{column.name} as ") and " groups (" in text for text in coding)
    if not groups:
        # Samples outside the subset may have text among the numbers, which the model never had to refuse.
        column = pd.to_numeric(column.astype(object), errors="coerce").pipe(lambda x: x if x.nunique() > 2 else column)
    if not groups and pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        for name, samples in sets.items():
            values = column[samples].dropna()
            quartiles = dict(zip(("q1", "median", "q3"), values.quantile([0.25, 0.5, 0.75]), strict=True))
            counts = {"samples": name, "n": len(values), "missing": len(samples) - len(values)}
            yield {"variable": column.name, **counts, "mean": values.mean(), "sd": values.std(), **quartiles}
        return
    text = column.dropna().astype(str).str.removesuffix(".0")
    # Spellings that the model merges are one level here too, under the commonest.
    spellings = text.value_counts().index.to_series()
    text = as_read(text).map(spellings.groupby(as_read(spellings).to_numpy()).first())
    levels = sorted(text.unique(), key=lambda level: (len(level) * level.isdigit(), level))
    tallies = {name: text.reindex(samples).value_counts().to_dict() for name, samples in sets.items()}
    for level in levels:
        for name, tally in tallies.items():
            n, known = tally.get(level, 0), sum(tally.values())
            counts = {"samples": name, "n": n, "missing": len(sets[name]) - known}
            yield {"variable": column.name, "level": level, **counts, "percent": 100 * n / known if known else None}
