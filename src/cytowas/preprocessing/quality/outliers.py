"""meffil's checks for samples that stand apart from the rest of their study."""

import numpy as np
import pandas as pd

from cytowas.numerics import Floats
from cytowas.preprocessing.quality.control_components import SUMMARIES, standardised

_SIGNAL_SDS, _CONTROL_SDS, _SEX_SDS = 3, 5, 3


def find_outliers(qc: pd.DataFrame, summaries: Floats) -> pd.Series:
    """For each usable sample of one kind of array, what is unusual about it; empty if nothing is.

    No value of n can be more than (n − 1) / √n SDs from their mean, so the checks need 11 samples, and 27 for controls.
    """
    found: list[list[str]] = [[] for _ in range(len(qc))]
    methylated, unmethylated = standardised(qc[["m_median", "u_median"]].to_numpy()).T
    residuals = methylated - unmethylated * (methylated @ unmethylated) / max(len(qc) - 1, 1)
    for sample in np.flatnonzero(np.abs(standardised(residuals[:, None])) > _SIGNAL_SDS):
        found[sample].append("methylated against unmethylated signal")
    y_minus_x = (qc["y_median"] - qc["x_median"]).to_numpy()
    for sex in ("F", "M"):
        rows = np.flatnonzero(qc["predicted_sex"] == sex)
        for sample in rows[np.abs(standardised(y_minus_x[rows, None]))[:, 0] > _SEX_SDS]:
            found[sample].append("Y signal for its sex")
    for sample, summary in np.argwhere(np.abs(standardised(summaries)) > _CONTROL_SDS):
        found[sample].append(f"{SUMMARIES[summary]} control")
    return pd.Series([", ".join(names) for names in found], qc.index, str)
