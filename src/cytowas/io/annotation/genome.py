"""Human chromosomes and genome builds."""

import re

import numpy as np
import pandas as pd

from cytowas.numerics import Integers

CHROMOSOMES = pd.CategoricalDtype([*(f"chr{n}" for n in range(1, 23)), "chrX", "chrY", "chrM"], ordered=True)

# fmt: off
_AUTOSOME_LENGTHS = {
    "hg18": (247249719, 242951149, 199501827, 191273063, 180857866, 170899992, 158821424, 146274826, 140273252,
             135374737, 134452384, 132349534, 114142980, 106368585, 100338915, 88827254, 78774742, 76117153,
             63811651, 62435964, 46944323, 49691432),
    "hg19": (249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022, 141213431,
             135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753, 81195210, 78077248,
             59128983, 63025520, 48129895, 51304566),
    "hg38": (248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636, 138394717,
             133797422, 135086622, 133275309, 114364328, 107043718, 101991189, 90338345, 83257441, 80373285,
             58617616, 64444167, 46709983, 50818468),
}
# fmt: on
_SPELLINGS = {
    "hg18": r"hg18|ncbi36|^36(\.\d)?$",
    "hg19": r"hg19|grch37|^37(\.\d)?$",
    "hg38": r"hg38|grch38|^38(\.\d)?$",
}
_POSITION_BITS = 32


def as_chromosomes(names: pd.Series) -> pd.Series:
    """``1``, ``chr1``, ``x`` and ``MT`` in one spelling. Anything else, such as an unplaced contig, is missing."""
    codes, spellings = pd.factorize(names)
    plain = (
        spellings.astype(str).str.strip().str.upper().str.replace(r"^CHR|\.0$", "", regex=True).str.replace("MT", "M")
    )
    known = np.append(CHROMOSOMES.categories.get_indexer("chr" + plain), -1)
    return pd.Series(pd.Categorical.from_codes(known[codes], dtype=CHROMOSOMES), names.index)


def loci(chromosomes: pd.Series, positions: pd.Series | Integers) -> Integers:
    """One number for each position, which sorts in genome order and adds like a position; -1 if unmapped."""
    codes = chromosomes.cat.codes.to_numpy(np.int64)
    bases = pd.Series(positions).fillna(0).to_numpy(np.int64)
    return np.where((codes >= 0) & (bases > 0), (codes << _POSITION_BITS) + bases, -1)


def positions_of(sites: Integers) -> pd.DataFrame:
    """The ``chr`` and ``pos`` of mapped :func:`loci`."""
    codes, bases = np.divmod(sites, 1 << _POSITION_BITS)
    return pd.DataFrame({"chr": pd.Categorical.from_codes(codes, dtype=CHROMOSOMES), "pos": pd.array(bases, "Int64")})


def build_named_in(text: str) -> str | None:
    """The build that a cell or a file's name mentions."""
    return next((build for build, pattern in _SPELLINGS.items() if re.search(pattern, text.lower())), None)


def build_that_fits(sites: Integers) -> str | None:
    """The one build whose chromosomes are long enough for these :func:`loci`, if there is only one.

    Each build has chromosomes that are longer than in the others, so genome-wide positions tell them apart.
    """
    codes, bases = np.divmod(sites[sites >= 0], 1 << _POSITION_BITS)
    furthest = np.zeros(len(CHROMOSOMES.categories), np.int64)
    np.maximum.at(furthest, codes, bases)
    fitting = [build for build, lengths in _AUTOSOME_LENGTHS.items() if (furthest[:22] <= lengths).all()]
    return fitting[0] if len(fitting) == 1 else None
