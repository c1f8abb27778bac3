"""Checks that samples are who the sheet says: by sex, and by the genotypes at the rs probes."""

import re

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import counted, listing
from cytowas.numerics import Floats
from cytowas.preprocessing.quality import FEMALE_BELOW

SAME_PERSON = 0.1
"""Of the mean absolute difference in rs betas. Unrelated people differ by about 0.3."""
_FEWEST_SNPS, _MOST_SNPS = 20, 500
_SEX = re.compile(r"(sample[ ._])?(sex|gender)", re.IGNORECASE)
_PERSON = re.compile(r"(person|subject|donor|individual|patient|participant)([ ._]?id)?", re.IGNORECASE)
_SEXES = {"m": "M", "male": "M", "man": "M", "f": "F", "female": "F", "woman": "F"}
_ROWS_AT_ONCE = 256


def predict_sex(qc: pd.DataFrame) -> pd.Series:
    """``M`` or ``F`` from the signal on Y against that on X; missing without probes on both."""
    difference = qc["y_median"] - qc["x_median"]
    return pd.Series(np.where(difference < FEMALE_BELOW, "F", "M"), qc.index, str).mask(difference.isna())


def check_sex(qc: pd.DataFrame, sheet: pd.DataFrame, n_y_probes: int) -> pd.DataFrame:
    """The columns ``stated_sex`` and ``sex_mismatch``, if the sheet states a sex."""
    column = next(filter(_SEX.fullmatch, sheet.columns), None)
    if column is None:
        return qc[[]]
    stated = sheet[column].astype(str).str.strip().str.lower().map(_SEXES).astype(str)
    if stated.isna().all():
        journal.warn(f"Could not check the column {column} against the arrays: write its values as M and F.")
        return qc[[]]
    mismatch = stated.notna() & qc["predicted_sex"].notna() & (stated != qc["predicted_sex"]) & ~qc["failed"]
    journal.count("sex_mismatches", mismatch.sum())
    if mismatch.any():
        journal.warn(
            f"The stated sex differs from that predicted from {counted(n_y_probes, 'Y probe')} in "
            f"{counted(mismatch.sum(), 'sample')}: {listing(qc.index[mismatch])}. None was removed for this."
        )
    return pd.DataFrame({"stated_sex": stated, "sex_mismatch": mismatch})


def check_genotypes(snp_betas: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
    """Compare the samples (rows) with each other.

    Gives ``genotype``, a number that samples of one person share; ``genotype_distance`` to the nearest other
    sample; and, if the sheet has a column such as ``person``, the flag ``identity_mismatch``.
    """
    if snp_betas.shape[1] < _FEWEST_SNPS or len(snp_betas) < 2:
        return snp_betas[[]]
    groups, nearest = _group(snp_betas.to_numpy()[:, :: snp_betas.shape[1] // _MOST_SNPS + 1])
    table = pd.DataFrame({"genotype": pd.array(groups + 1, "Int64"), "genotype_distance": nearest}, snp_betas.index)
    shared = table.index[table["genotype"].duplicated(keep=False)]
    journal.count("samples_sharing_a_genotype", len(shared))
    column = next(filter(_PERSON.fullmatch, sheet.columns), None)
    if column is None:
        if len(shared):
            sets = shared.groupby(table.loc[shared, "genotype"]).values()
            journal.warn(
                f"Some samples have the same genotype, so are duplicates, repeats or twins: "
                f"{listing(' = '.join(names) for names in sets)}."
            )
        return table
    people = sheet.loc[table.index, column].astype(str).str.strip().replace("", np.nan)
    mixed = people.groupby(table["genotype"]).transform("nunique") > 1
    split = table["genotype"].groupby(people).transform("nunique").fillna(1) > 1
    table["identity_mismatch"] = mismatch = (mixed | split).astype(bool)
    journal.count("identity_mismatches", mismatch.sum())
    if mismatch.any():
        journal.warn(
            f"Genotypes contradict the column {column} for {counted(mismatch.sum(), 'sample')}, which suggests a swap "
            f"or a duplicate: {listing(table.index[mismatch])}. None was removed for this."
        )
    return table


def _group(betas: Floats) -> tuple[np.ndarray, Floats]:
    from scipy import sparse, spatial

    nearest, links = np.empty(len(betas)), []
    for start in range(0, len(betas), _ROWS_AT_ONCE):
        distances = spatial.distance.cdist(betas[start : start + _ROWS_AT_ONCE], betas, "cityblock") / betas.shape[1]
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest[start : start + _ROWS_AT_ONCE] = distances.min(axis=1)
        links.append(sparse.csr_array(distances < SAME_PERSON))
    return sparse.csgraph.connected_components(sparse.vstack(links), directed=False)[1], nearest
