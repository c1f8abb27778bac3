"""What the name of a sample sheet's column says about its values."""

import re

_SAMPLE = re.compile(
    r"(sample|specimen|aliquot|array)s? ?(id|name|code|barcode)|samples?|basename|(geo )?accession|gsm( ?id)?"
    r"|(sentrix )?barcode|file ?(name|id)"
)
_ID = r"(id|identifier|no|nr|num|number|code|name|barcode)"
_PERSON = r"(sample|subject|subj|patient|pat|person|participant|individual|indiv|ind|donor|proband|[ips]id|eid)"
_ANY_ID = re.compile(rf"(.* )?(id|identifier|name|barcode)|{_PERSON} ?{_ID}?")
_UNIT = (
    r"(batch|plate|chip|slide|sentrix|array|well|row|column|position|run|lane|scanner|barcode|id"
    r"|site|cent(re|er)|clinic|hospital|lab|cohort|study|school|village|country|ethnicity|race"
    r"|(twin)?pair|twin|(match(ed)?)?set|match|cluster|block|strat(um|a)|fam(ily)?|fid|pedigree|kindred|sibship"
    rf"|household|litter|{_PERSON})"
)
_LABEL = re.compile(rf"(.* )?{_UNIT} ?{_ID}?( \d+)?|group ?{_ID}?")
_QUANTITY = re.compile(
    r"\b(age\w*|\w*years?|yrs?|months?|weeks?|days?|hours?|minutes?|time\w*|duration|dose|dosage|score|scale|likert"
    r"|stage|grade|braak|rank|count|n|size|total|level|percent|pct|parity|bmi|\w*weight|height|\w+ile|per|of|in)\b"
)
_DIFFERENCE = re.compile(r"\b(change|diff(erence)?|delta|gain|cent(re|ere)d|ctr|resid\w*|z)\b")


def words(name: object) -> str:
    """A name in lower-case words: ``twinPair_ID2`` is ``twin pair id 2``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_])(?=\d)", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def id_rank(name: object) -> int:
    """2 for a name such as ``Sample_ID``, 1 for any other name of an ID, such as ``patient``, and 0 for the rest."""
    return 2 if _SAMPLE.fullmatch(words(name)) else 1 if _ANY_ID.fullmatch(words(name)) else 0


def names_quantity(name: object) -> bool:
    """Whether the name is that of an amount, such as ``age``, ``pack_years`` or ``family size``."""
    return bool(_QUANTITY.search(words(name))) and not words(name).endswith(" id")


def names_difference(name: object) -> bool:
    """Whether the name is that of an amount that may well be negative, such as ``weight_change``."""
    return bool(_DIFFERENCE.search(words(name)))


def names_labels(name: object) -> bool:
    """Whether the name is that of a label, such as ``plate``, ``twin_pair`` or ``FID``."""
    return bool(_LABEL.fullmatch(words(name))) and not names_quantity(name)
