"""Table 1 in the report of ``ewas``."""

import pandas as pd

from cytowas.report.page import Section, Table
from cytowas.report.style import cut

# A variable with more levels, such as the chip, would bury the rest.
_MOST_LEVELS = 8


def participants_section(table_one: pd.DataFrame) -> Section:
    """Each variable or level in a row, and each set of samples in a column."""
    rows: dict[str, dict[str, str]] = {}
    sizes = table_one["n"].groupby([table_one.index, table_one["samples"]], sort=False).sum()
    for variable, part in table_one.groupby(level=0, sort=False):
        missing, name = part.groupby("samples", sort=False)["missing"].first(), cut(variable, 30)
        if part["level"].nunique() > _MOST_LEVELS:
            rows[name] = {key: f"{n} groups" for key, n in (part["n"] > 0).groupby(part["samples"]).sum().items()}
        else:
            for row in part.itertuples():
                number = pd.isna(row.level)
                text = f"{row.mean:.4g} ({row.sd:.3g})" if number else f"{row.n:,} ({row.percent:.0f}%)"
                rows.setdefault(name if number else f"{name}: {cut(row.level, 24)}", {})[row.samples] = text
        if missing.any():
            rows[f"{name}: missing"] = {key: f"{n:,}" for key, n in missing.items()}
        counts = {key: f"{n:,}" for key, n in (sizes[variable] + missing).items()}
    frame = pd.DataFrame.from_dict({"Samples": counts, **rows}, orient="index")[list(missing.index)]
    caption = "Mean (SD), or count (percentage). All samples have methylation values; table_one.csv has more."
    return Section("Participants", [Table(frame.rename(columns=str.capitalize).rename_axis("Variable"), caption)])
