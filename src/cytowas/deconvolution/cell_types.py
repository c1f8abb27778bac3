"""One vocabulary of cell types, and which types make up a coarser one."""

import re
from collections.abc import Iterable

# Each standard name, and its other spellings in lower case without punctuation or a final "cell" or "s".
_SPELLINGS = {
    "Bcell": "b cd19",
    "Bnv": "bnaive naiveb",
    "Bmem": "bmemory memoryb",
    "Tcell": "t cd3",
    "CD4T": "cd4",
    "CD4nv": "cd4tnv cd4naive",
    "CD4mem": "cd4tmem cd4memory",
    "Treg": "",
    "CD8T": "cd8",
    "CD8nv": "cd8tnv cd8naive",
    "CD8mem": "cd8tmem cd8memory",
    "NK": "cd56 naturalkiller",
    "Lymph": "lym lymphocyte",
    "Mono": "mo cd14 monocyte",
    "Gran": "gr granulocyte",
    "Neu": "nue neut neutro neutrophil",
    "Eos": "eosino eosinophil",
    "Bas": "baso basophil",
    "nRBC": "",
    "Immune": "ic leukocyte",
    "Epithelial": "epi",
    "Fibroblast": "fib",
    "Endothelial": "",
    "Trophoblast": "",
    "Neuron": "neunpos",
    "Excitatory": "neunpossox6neg",
    "Inhibitory": "neunpossox6pos",
    "Oligodendrocyte": "neunnegsox10pos",
    "OtherGlia": "neunnegsox10neg",
    "Microglia": "neunnegsox10negirf8pos",
    "Astrocyte": "neunnegsox10negirf8neg",
}
_PARTS = {
    "Immune": ("Lymph", "Mono", "Gran"),
    "Lymph": ("Bcell", "Tcell", "NK"),
    "Tcell": ("CD4T", "CD8T"),
    "Bcell": ("Bnv", "Bmem"),
    "CD4T": ("CD4nv", "CD4mem", "Treg"),
    "CD8T": ("CD8nv", "CD8mem"),
    "Gran": ("Neu", "Eos", "Bas"),
    "Neuron": ("Excitatory", "Inhibitory"),
    "OtherGlia": ("Microglia", "Astrocyte"),
}


def _key(name: str) -> str:
    return re.sub(r"(cells?|s)$", "", re.sub(r"[\s._+-]", "", name.lower()))


_STANDARD = {_key(word): name for name, others in _SPELLINGS.items() for word in (name, *others.split())}


def standard_name(name: str) -> str:
    """The catalogue's name for a cell type, such as ``Neu`` for ``Neutrophils``. Unknown names stay."""
    return _STANDARD.get(_key(name), name)


def members(name: str, cell_types: Iterable[str]) -> list[str]:
    """Those of ``cell_types`` that are the type ``name``, however spelt, or a part of it."""
    wanted = [standard_name(name)]
    for whole in wanted:
        wanted += _PARTS.get(whole, ())
    return [other for other in cell_types if other == name or standard_name(other.removesuffix("_cord")) in wanted]
