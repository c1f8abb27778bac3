"""Which samples are of one person, by their genotypes at the rs probes, and whether the sheet agrees."""

import re

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.numerics import Floats, Integers
from cytowas.preprocessing.quality.contamination import FEWEST_SNPS, MOST_SNPS

SAME_PERSON = 0.1
"""Of the mean absolute difference in genotypes coded 0, ½ and 1. Unrelated people differ by ⅜, siblings by about ¼."""
_PERSON = re.compile(r"(person|subject|donor|individual|patient|participant)([ ._]?id)?", re.IGNORECASE)
_ROWS_AT_ONCE = 256


def check_genotypes(alleles: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
    """Compare the samples (rows) with each other, by allele fractions that are missing where a probe is too dim.

    Gives ``genotype``, a number that samples of one person share; ``genotype_distance`` to the nearest other
    sample; and, if the sheet has a column such as ``person``, the flag ``identity_mismatch``.
    """
    alleles = alleles.iloc[:, :: alleles.shape[1] // MOST_SNPS + 1]
    alleles = alleles[alleles.count(axis=1) >= FEWEST_SNPS]
    if len(alleles) < 2:
        return alleles[[]]
    groups, nearest = _group(alleles.to_numpy())
    table = pd.DataFrame({"genotype": pd.array(groups + 1, "Int64"), "genotype_distance": nearest}, alleles.index)
    journal.count("samples_sharing_a_genotype", table["genotype"].duplicated(keep=False).sum())
    if (column := next(filter(_PERSON.fullmatch, sheet.columns), None)) is None:
        return table
    people = sheet.loc[table.index, column].astype(str).str.strip().replace("", np.nan)
    mixed = people.groupby(table["genotype"]).transform("nunique") > 1
    split = table["genotype"].groupby(people).transform("nunique").fillna(1) > 1
    table["identity_mismatch"] = (mixed | split).astype(bool)
    journal.count("identity_mismatches", table["identity_mismatch"].sum())
    return table


def _group(fractions: Floats) -> tuple[Integers, Floats]:
    """Each sample's group, and its distance to the nearest other over the probes that both have."""
    from scipy import sparse

    # A genotype is two yes-or-no answers, and the distance is the share of answers that differ.
    known = np.tile(~np.isnan(fractions), 2).astype(np.float32)
    yes = np.hstack([fractions > 0.25, fractions > 0.75]).astype(np.float32)
    no = known - yes
    nearest, groups = np.empty(len(yes)), np.arange(len(yes))
    for start in range(0, len(yes), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        compared = known[rows] @ known.T
        distances = (yes[rows] @ no.T + no[rows] @ yes.T) / np.where(compared >= 2 * FEWEST_SNPS, compared, np.nan)
        np.fill_diagonal(distances[:, start:], np.nan)
        nearest[rows] = np.fmin.reduce(distances, axis=1)
        these, those = np.nonzero(distances < SAME_PERSON)
        links = sparse.coo_array((np.ones(len(these)), (groups[these + start], groups[those])), (len(yes), len(yes)))
        groups = sparse.csgraph.connected_components(links, directed=False)[1][groups]
    return pd.factorize(groups)[0], nearest
