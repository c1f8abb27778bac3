"""Parquet and AnnData files give the same values whatever their layout, and however little memory is spare."""

import anndata
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import cytowas
from cytowas import InputError
from cytowas.io.matrices.betas import read_betas

CPGS, SAMPLES = pd.Index([f"cg{i:08}" for i in range(900)], name="cpg"), pd.Index(list("abcdefg"), name="sample")
BETAS = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (900, 7)) / 8, CPGS, SAMPLES).replace(0.5, np.nan)


@pytest.fixture(autouse=True)
def _little_room(monkeypatch):
    for module in ("matrix.spool", "io.matrices.anndata_files", "io.matrices.parquet_files"):
        monkeypatch.setattr(f"cytowas.{module}.SLAB_BYTES", 10_000)
    monkeypatch.setattr("cytowas.matrix.spool.spare_memory", lambda: 0)
    monkeypatch.setattr("cytowas.matrix.blocks._BLOCK_VALUES", 1)


@pytest.mark.parametrize("spare", [0, 400_000, np.inf])
@pytest.mark.parametrize("row_group_size", [7, 400, None])
@pytest.mark.parametrize("frame", [BETAS, BETAS.reset_index().astype({"cpg": "category"})], ids=["index", "column"])
def test_parquet_is_read_by_sets_of_columns(tmp_path, monkeypatch, frame, row_group_size, spare):
    monkeypatch.setattr("cytowas.io.matrices.parquet_files.spare_memory", lambda: spare)
    rows = 30 if row_group_size == 7 else len(BETAS)
    frame.head(rows).to_parquet(tmp_path / "a.parquet", row_group_size=row_group_size)
    assert_frame_equal(read_betas(tmp_path / "a.parquet").to_frame(), BETAS.head(rows))


def test_other_programs_read_what_is_written_in_blocks(tmp_path):
    assert_frame_equal(pd.read_parquet(cytowas.convert(BETAS, tmp_path / "a.parquet")), BETAS)
    data = anndata.read_h5ad(cytowas.convert(BETAS, tmp_path / "a.h5ad"))
    assert_frame_equal(data.to_df().T.astype(float), BETAS, check_names=False)
    assert_frame_equal(read_betas(tmp_path / "a.h5ad").to_frame(), BETAS)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("frame", [BETAS, BETAS.T], ids=["CpGs in obs", "CpGs in var"])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_h5ad_in_any_layout(tmp_path, frame, layout, compression):
    obs, var = (pd.DataFrame(index=names.astype(object)) for names in frame.axes)
    anndata.AnnData(layout(frame.to_numpy()), obs, var).write_h5ad(tmp_path / "a.h5ad", compression=compression)
    assert_frame_equal(read_betas(tmp_path / "a.h5ad").to_frame(), BETAS)


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
def test_another_programs_zarr(tmp_path):
    obs, var = (pd.DataFrame(index=names.astype(object)) for names in BETAS.T.axes)
    anndata.AnnData(BETAS.T.to_numpy(), obs, var).write_zarr(tmp_path / "a.zarr", chunks=(7, 100))
    assert_frame_equal(read_betas(tmp_path / "a.zarr").to_frame(), BETAS)


@pytest.mark.parametrize("ending", ["h5ad", "parquet"])
def test_a_file_that_is_cut_is_named(tmp_path, ending):
    path = cytowas.convert(BETAS, tmp_path / f"a.{ending}")
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=f"a.{ending} cannot be read"):
        read_betas(path)
