"""Finds the CpG, effect, error and the rest among the columns of a table of results."""

import re
from collections.abc import Mapping, Sequence

from cytowas.errors import InputError, listing
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.text.delimited import MISSING, is_number

# Our name for a column, and in order of preference its names elsewhere, in lower case and without punctuation:
# in limma, minfi, meffil, CpGassoc, PACE's scripts, METAL, GWAMA, metafor, R's own summaries and the EWAS Catalog.
_NUMBERS = {
    "effect": "effect logfc estimate coefficient coef effectsize betaestimate betacoefficient regressioncoefficient "
    "beta logor loghr slope es b",
    "ratio": "oddsratio hazardratio or hr expcoef",
    "se": "se stderr stderror standarderror coefficientse secoef sebeta betase robustse",
    "statistic": "t z tstatistic tvalue tval tstat zvalue zval zscore zstatistic statistic stat",
    "ci_low": "cilow cil coefficientcilow cilb cilower lowerci conflow lci lcl l95 lower95 lower",
    "ci_high": "cihigh cir coefficientcihigh ciub ciupper upperci confhigh uci ucl u95 upper95 upper",
    "f": "f fstatistic",
    "p": "p pvalue pval prt prz rawp",
    "fdr": "fdr adjpval padj pfdr fdrp qvalue qval bh padjust fwer zsidakp hmfdr q",
    "n": "n samplesize totalsamplesize nsamples ntotal totaln nobs nforprobe",
    "df": "df",
    "mean": "mean aveexpr meanbeta",
    "sd": "sd",
    "pos": "pos mapinfo position bp",
    "start": "start chromstart",
    "end": "end chromend stop",
}
_TEXT = {
    "cpg": "cpg probeid ilmnid markername probe cpgid cpgsite cpglabels marker targetid idref name id",
    "chr": "chr chrom chromosome cpgchrm seqnames",
    "gene": "ucscrefgenename gene genes symbol genesymbol genesuniq",
    "study": "studyid",
    "trait": "trait",
    "pmid": "pmid",
    "p_raised": "praised",
}
NUMERIC = frozenset(_NUMBERS)
_ALIASES = {ours: theirs.split() for ours, theirs in (_NUMBERS | _TEXT).items()}
_ROW_NAMES = ("", "index", "x", "column1", "unnamed0")
_OF_ONE_TERM = ("effect", "ratio", "se", "statistic", "ci_low", "ci_high", "p", "fdr")
_STARTS_AS_NUMBER = re.compile(r"[<>≤=\s]*[-+−]?([.,]?\d|[iI]nf$)")

Named = Mapping[str, str | Sequence[str]]
"""The user's names for some of our columns. Each table is searched for any of them."""


def find_columns(header: Sequence[str], head: Sequence[Sequence[str]], named: Named, source: str) -> dict[str, int]:
    """The position of each column that the table has, judged by its name and by the cells of its first rows."""
    if unknown := [ours for ours in named if ours not in _ALIASES]:
        raise InputError(f"--column cannot name {listing(unknown)}. Choose from {', '.join(_ALIASES)}.")
    cells = [[row[i] for row in head if row[i] not in MISSING] for i in range(len(header))]
    numeric = [not column or any(map(_STARTS_AS_NUMBER.match, column)) for column in cells]
    found = {
        ours: header.index(name)
        for ours, names in named.items()
        for name in (names.split(",") if isinstance(names, str) else names)
        if name in header
    }
    keys = [_key(name) for name in header]
    ids = [i for i, column in enumerate(cells) if look_like_cpgs(column)]
    if ids:
        if any(look_like_cpgs([header[i]]) for i in ids):
            raise InputError(f"{source} has no header. Add a first row that names each column.")
        # A column called name or id may hold genes or row numbers, with the CpGs in another.
        found.setdefault("cpg", next((i for i in ids if keys[i] in _ALIASES["cpg"]), ids[0]))
    if "effect" in found or not {*_ALIASES["effect"], *_ALIASES["ratio"]} & set(keys):
        keys = _without_term(header, keys, numeric, found.get("effect"), source)
    # Beside a test of heterogeneity Q is Cochran's, and beside logFC B is limma's log-odds.
    misleading = {"q"} if {"qp", "qep", "i2", "tau2"} & set(keys) else set()
    misleading |= {"b"} if "adjpval" in keys else set()
    for ours, theirs in _ALIASES.items():
        usable = {
            key: i
            for i, key in reversed(list(enumerate(keys)))
            if key not in misleading and i not in found.values() and (numeric[i] or ours not in NUMERIC)
        }
        if ours not in found and (key := next((key for key in theirs if key in usable), None)):
            found[ours] = usable[key]
    if not ids and "cpg" not in named:
        if {"chr", "start", "end"} <= found.keys():
            found.pop("cpg", None)  # It names regions.
        elif header and keys[0] in _ROW_NAMES and not all(map(is_number, cells[0])) and 0 not in found.values():
            found.setdefault("cpg", 0)
    return found


def _without_term(
    header: Sequence[str], keys: list[str], numeric: list[bool], effect: int | None, source: str
) -> list[str]:
    """The keys, with the term's name taken off columns such as ``coef_smoking`` and ``smoking.se``."""
    statistics = {alias for ours in _OF_ONE_TERM for alias in _ALIASES[ours]}
    splits = [
        [
            (_key(term), _key(rest))
            for mark in re.finditer(r"[ ._]", name)
            for rest, term in ((name[: mark.start()], name[mark.end() :]), (name[mark.end() :], name[: mark.start()]))
            if is_numeric and _key(rest) in statistics and _key(term)
        ]
        for name, is_numeric in zip(header, numeric, strict=True)
    ]
    by_term: dict[str, dict[int, str]] = {}
    for position, pairs in enumerate(splits):
        for term, key in pairs:
            by_term.setdefault(term, {})[position] = key
    # An effect without an error or p of the same name, such as delta_beta, is a description and not a term.
    terms = {
        position: columns
        for columns in by_term.values()
        for position, key in columns.items()
        if key in _ALIASES["effect"] and len(columns) > 1 and effect in (None, position)
    }
    if len(terms) > 1:
        effects = [header[position] for position in terms]
        raise InputError(
            f"{source} has results for several terms: {listing(effects)}. Choose one, as in --column "
            f"effect={effects[0]}."
        )
    if not terms:
        return keys
    (columns,) = terms.values()
    # Statistics without the term's name belong to another test.
    return [columns.get(position, "" if key in statistics else key) for position, key in enumerate(keys)]


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
