"""Finds the annotation for a set of CpGs: the user's, the store's, or a cached manifest's."""

from weakref import WeakKeyDictionary

import pandas as pd

from cytowas import journal
from cytowas.errors import InputError
from cytowas.io import Source
from cytowas.io.annotation.cpg_ids import ARRAY_ID, look_like_cpgs, positions_in
from cytowas.io.annotation.positions import read_annotation
from cytowas.io.arrays.platforms import cached_platforms, official_manifest, platform_named
from cytowas.matrix.blocks import BlockMatrix

_found: WeakKeyDictionary[BlockMatrix, pd.DataFrame | None] = WeakKeyDictionary()
"""Several steps of one analysis ask, and reading a manifest takes a second."""


def load_annotation(source: Source) -> pd.DataFrame:
    """What ``--annotation`` names: a manifest, a plain table, a store, or an array such as ``EPIC``."""
    if platform := platform_named(source):
        annotation = official_manifest(platform).annotation
        if annotation is None:
            raise InputError(f"The cached {platform.name} manifest has no positions or genes. Give a file that has.")
        return annotation
    return read_annotation(source)


def annotation_of(matrix: BlockMatrix) -> pd.DataFrame | None:
    """The annotation that came with a matrix or was given for it, or else a cached manifest's."""
    if matrix.annotation is None and matrix not in _found:
        _found[matrix] = cached_annotation(matrix.cpgs)
    return _found.get(matrix, matrix.annotation)


def cached_annotation(cpgs: pd.Index) -> pd.DataFrame | None:
    """The annotation in the cached manifest that has most of these CpGs, if any has half. Never downloads."""
    if not look_like_cpgs(cpgs, ARRAY_ID):
        return None
    best, most = None, (len(cpgs) - 1) // 2
    for platform in cached_platforms():
        try:
            annotation = official_manifest(platform).annotation
        except InputError as error:
            journal.warn(f"Ignored a cached manifest: {error}")
            continue
        if annotation is not None and (found := (positions_in(annotation.index, cpgs) >= 0).sum()) > most:
            best, most = annotation, found
        if most == len(cpgs):
            break
    return best
