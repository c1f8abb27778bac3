"""Our medians and intervals beside those that Kaushal et al. (2017) published in their Table 3."""

import numpy as np
import pandas as pd
from scipy import stats

from cytowas.methods import Citation
from cytowas.reproduce.kaushal import Plan
from cytowas.reproduce.kaushal_calls import CALLS

KAUSHAL_2017 = Citation(
    "Kaushal et al. 2017",
    "Kaushal A et al. Comparison of different cell type correction methods for genome-scale epigenetics studies. "
    "BMC Bioinformatics 2017;18:216.",
)
READING = (
    "The paper's printed parameters do not give its Table 3. The reading used here is the closest found, and is "
    "inferred, not confirmed: the exposure and the five latent variables have unit variance and correlation "
    "ρ^|i−j|; loadings have mean 0.5 and SD 0.01; errors have variance 1.2 or 2; the values are M-values. How the "
    "paper called each program is inferred too."
)
_MEASURES = ("sensitivity", "specificity")
_CELL = ["method", "important", "rho", "measure"]

# Published figures, in thousandths. For 50, 100 and 150 important CpGs: the median and 95% interval of
# sensitivity at ρ = 0 and 0.7, and then of specificity at ρ = 0 and 0.7.
_PUBLISHED = {
    "none": """960 470 1000  1000 1000 1000  1000 987 1000  0 0 0
               980 664 1000  1000 1000 1000   999 976 1000  0 0 0
               993 723 1000  1000 1000 1000   999 965 1000  0 0 0""",
    "ewasher": "0 0 0  0 0 0  1000 999 1000  1000 999 1000 " * 3,
    "reffree-ewas": """1000 960 1000  0 0 494  997 994 999  579 55 1000
                       1000 965 1000  0 0 403  995 991 998  520 14 1000
                        993 973 1000  0 0 294  992 986 997  496 13 1000""",
    "reffree-cellmix": """1000 980 1000  1000 1000 1000  997 993 999  546 199 923
                          1000 975 1000  1000 1000 1000  988 968 996  211  47 525
                          1000 983 1000  1000 1000 1000  975 929 993   98  22 293""",
    "refactor": """1000 960 1000  1000 1000 1000  996 825 1000  0 0 0
                   1000 965 1000  1000 1000 1000  994 808  998  0 0 0
                   1000 980 1000  1000 1000 1000  989 794  997  0 0 0""",
    "sva": """1000 980 1000  1000 960 1000  998 996 1000  998 996 1000
              1000 990 1000   990 965 1000  996 993  999  996 993  999
              1000 993 1000   993 970 1000  992 988  996  993 988  996""",
}
# Why a call can differ from the published row of its method.
_CAUSES = {
    "none/paper": "The inferred reading, or Monte-Carlo error",
    "none/cytowas": "The inferred reading, or Monte-Carlo error",
    "sva/paper": "The inferred reading, or Monte-Carlo error",
    "sva/cytowas": "The iterative form, R's default: its weights collapse when confounding reaches every CpG",
    "refactor/paper": "Components orthogonal to the exposure shrink the errors but remove no confounding",
    "refactor/cytowas": "The exposure is not regressed out, so components adjust for confounding or absorb "
    "true effects",
    "reffree-ewas/paper": "The magnified residuals vary widely between data sets and resamples",
    "reffree-ewas/cytowas": "Residuals are not magnified, which keeps its power",
    "reffree-cellmix/paper": "Proportions learnt on beta values leave a share of the confounding that turns on the "
    "reading and the iterations",
    "reffree-cellmix/cytowas": "With K chosen from the data and run to convergence, the proportions fit more: "
    "fewer false hits, and a few true effects absorbed",
    "ewasher/paper": "Another mixed-model engine, on the few CpGs that pass the filter on the mean",
    "ewasher/cytowas": "Another mixed-model engine, on the M-values of the few CpGs that pass the filter on the mean",
}


def published() -> pd.DataFrame:
    """Table 3 as printed: by method, important CpGs, measure and ρ."""
    levels = [list(_PUBLISHED), [50, 100, 150], list(_MEASURES), [0.0, 0.7]]
    index = pd.MultiIndex.from_product(levels, names=["method", "important", "measure", "rho"])
    figures = np.array(" ".join(_PUBLISHED.values()).split(), float).reshape(-1, 3) / 1000
    return pd.DataFrame(figures, index, ["published", "published_lower", "published_upper"]).reset_index()


def summarise(replicates: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """A row for each call, setting and measure. Published figures appear only for the paper's own design.

    ``mc_error`` is half the width of the median's 95% confidence interval. ``outside`` says that our
    median, rounded as the paper's, lies outside the published interval.
    """
    keys = ["method", "call", "important", "rho"]
    long = replicates.assign(refused=replicates["refusal"].notna()).melt([*keys, "refused"], _MEASURES, "measure")
    cells = long.groupby([*keys, "measure"])
    values = cells["value"]
    table = pd.DataFrame(
        {
            "datasets": values.size(),
            "refused": cells["refused"].sum(),
            "median": values.median(),
            "lower": values.quantile(0.025),
            "upper": values.quantile(0.975),
            "mc_error": values.agg(_error_of_median),
        }
    ).reset_index()
    as_printed = all(getattr(plan, name) == getattr(Plan, name) for name in ("n_samples", "n_cpgs", "effect"))
    table = table.merge(published().iloc[: None if as_printed else 0], "left", _CELL)
    median, names = table["median"].round(3), table["method"] + "/" + table["call"]
    outside = (median < table["published_lower"]) | (median > table["published_upper"])
    table = table.assign(outside=outside, cause=names.map(_CAUSES).where(outside))
    return table.iloc[np.argsort(pd.Index(list(CALLS)).get_indexer(names), kind="stable")].reset_index(drop=True)


def _error_of_median(values: pd.Series) -> float:
    """From the order statistics that enclose the median; fewer than six values enclose it too rarely."""
    ordered, rank = np.sort(values), int(stats.binom.ppf(0.025, len(values), 0.5))
    return (ordered[-rank] - ordered[rank - 1]) / 2 if rank else np.nan
