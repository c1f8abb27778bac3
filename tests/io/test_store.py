"""The store: damage and changes are errors, and what earlier releases wrote opens whole."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import cytowas
from cytowas import InputError
from cytowas.io.annotation.positions import read_annotation
from cytowas.io.matrices.betas import read_betas
from cytowas.io.matrices.store import write_store
from cytowas.matrix.blocks import BlockMatrix

DATA = Path(__file__).parent / "data"


def write_small(path, seed=0):
    """A simulated store with every kind of part, in three tiles."""
    rng = np.random.default_rng(seed)
    cpgs, samples = pd.Index([f"cg{i:08}" for i in range(700)]), pd.Index(["a", "b", "c"])
    probes = pd.DataFrame({"probe_id": cpgs, "chr": "chr1", "pos": np.arange(1, 701), "gene": "G", "build": "hg19"})
    sheet = pd.DataFrame({"age": rng.random(3), "sex": ["F", None, "M"], "_index": [1, 2, 3]}, samples)
    depth = BlockMatrix(cpgs, samples, rng.poisson(9, (700, 3)))
    matrix = BlockMatrix(cpgs, samples, rng.random((700, 3)), depth=depth, sheet=sheet)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cytowas.io.matrices.store.tiles._TILE_VALUES", 1)
        write_store(replace(matrix, annotation=read_annotation(probes)), path)
    return path


def read_whole(path):
    matrix = read_betas(path)
    return matrix.read(), matrix.depth and matrix.depth.read()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_small(tmp_path_factory.mktemp("store") / "small.zarr")


@pytest.fixture
def release():
    return "0.2.0"


@pytest.fixture
def released(release, tmp_path):
    shutil.unpack_archive(DATA / f"released-{release}.zip", tmp_path)
    return tmp_path


@settings(max_examples=150)
@given(st.data())
def test_any_damage_to_any_file_is_an_error(small, data):
    files = sorted(path for path in small.rglob("*") if path.is_file())
    path = data.draw(st.sampled_from(files))
    sound = path.read_bytes()
    at, bit = data.draw(st.integers(0, len(sound) - 1)), data.draw(st.integers(0, 7))
    damages = {
        "flipped bit": sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1 :],
        "zeroed": sound[:at].ljust(len(sound), b"\0"),
        "cut": sound[:at],
        "lengthened": sound + b"\n",
        "rotated": sound[at:] + sound[:at],
        "another file": data.draw(st.sampled_from(files)).read_bytes(),
        "lost": None,
    }
    damaged = damages[data.draw(st.sampled_from([kind for kind in damages if damages[kind] != sound]))]
    try:
        path.unlink() if damaged is None else path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"small.zarr is (damaged|a store of format version)"):
            read_whole(small)
    finally:
        path.write_bytes(sound)
    read_whole(small)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 2', '"format_version": 3', r"version 3.*Upgrade"),
        ('"format_version": 2', '"format_version": 1', "damaged"),
        ('"scale": "beta"', '"scale": "m"', "damaged"),
        ('"cytowas"', '"bytowas"', "damaged"),
    ],
)
def test_the_root_cannot_turn_the_checks_off(tmp_path, old, new, message):
    root = write_small(tmp_path / "a.zarr") / ".zattrs"
    root.write_text(root.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_betas(root.parent)


def overwrite(store, value=0.25, keep_time=False):
    before = (tile := store / "X/0.0").stat()
    with tile.open("r+b") as file:
        file.write(np.float32(value).tobytes())
    if keep_time:
        os.utime(tile, ns=(before.st_atime_ns, before.st_mtime_ns))


def swap(store):
    shutil.rmtree(store)
    write_small(store, seed=1)


@pytest.mark.parametrize("read_before", [False, True])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("change", [overwrite, swap, shutil.rmtree, lambda store: os.truncate(store / "X/0.0", 8)])
def test_a_store_that_changes_while_it_is_open_is_an_error(released, version, change, read_before):
    store = released / "reads.zarr" if version == 1 else write_small(released / "new.zarr")
    os.utime(store / "X/0.0", (0, 0))
    matrix = read_betas(store)
    if read_before:
        matrix.read()
    change(store)
    with pytest.raises(InputError, match="changed, replaced or removed after it was opened"):
        matrix.read(np.array([5]))


def test_the_contents_count_and_not_the_times(tmp_path):
    matrix = read_betas(store := write_small(tmp_path / "a.zarr"))
    values = matrix.read()
    shutil.rmtree(store)
    write_small(store)
    assert_array_equal(matrix.read(), values)
    read_whole(store)
    overwrite(store, keep_time=True)
    with pytest.raises(InputError):
        matrix.read()


def test_a_store_of_many_tiles_gives_any_rows(tmp_path):
    rng = np.random.default_rng(0)
    values = pd.DataFrame(rng.random((1300, 2100), np.float32), [f"cg{i:08}" for i in range(1300)]).add_prefix("S")
    store = cytowas.convert(values, tmp_path / "wide.zarr")
    for rows in (slice(None), slice(250, 800), *(np.sort(rng.choice(1300, n, replace=False)) for n in (0, 40, 700))):
        matrix = read_betas(store)
        for _unchecked_and_then_checked in range(2):
            assert_array_equal(matrix.read(rows), values.to_numpy()[rows])
    assert_array_equal(anndata.read_zarr(store).X, values.T)


@pytest.mark.parametrize("ending", ["zarr", "h5ad"])
def test_anndata_reads_names_in_several_chunks_and_reserved_columns(small, tmp_path, monkeypatch, ending):
    for module in ("store.folder", "anndata_files"):
        monkeypatch.setattr(f"cytowas.io.matrices.{module}.CHUNK_ROWS", 300)
    original, path = read_betas(small), cytowas.convert(small, tmp_path / f"copy.{ending}")
    data, copy = anndata.read_zarr(path) if ending == "zarr" else anndata.read_h5ad(path), read_betas(path)
    assert list(data.var_names) == list(copy.cpgs) == list(original.cpgs)
    assert data.var["pos"].tolist() == copy.annotation["pos"].tolist() == list(range(1, 701))
    assert data.obs["_index_"].tolist() == copy.sheet["_index"].tolist() == [1, 2, 3]
    assert_array_equal(data.layers["depth"].T, original.depth.read())
    assert_array_equal(copy.depth.read(), original.depth.read())


@pytest.mark.parametrize(
    ("name", "scale", "build"), [("m", "m", "hg19"), ("combat", "beta", None), ("reads", "beta", None)]
)
@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_the_released_stores_open_whole(release, released, name, scale, build):
    store = released / f"{name}.zarr"
    assert json.loads((store / ".zattrs").read_text())["cytowas"]["format_version"] == {"0.2.0": 1, "0.3.0": 2}[release]
    theirs = anndata.read_zarr(store)
    for matrix in (read_betas(store), read_betas(cytowas.convert(store, released / "upgraded.zarr"))):
        assert_array_equal(matrix.read(), theirs.X.T)
        assert matrix.scale == scale
        for ours, names, table in (
            (matrix.sheet, matrix.samples, theirs.obs),
            (matrix.annotation, matrix.cpgs, theirs.var),
        ):
            assert (pd.DataFrame(index=names) if ours is None else ours).to_csv() == table.rename(
                columns={"sample_": "sample"}
            ).to_csv()
        assert (matrix.annotation is not None and matrix.annotation.attrs["build"]) == (name != "combat" and build)
        assert (matrix.depth is not None) == (name == "reads")
        if matrix.depth:
            assert_array_equal(matrix.depth.read(), theirs.layers["depth"].T)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_the_released_panel_folder_opens_whole(released):
    panel, about = cytowas.load_panel(released / "panel"), json.loads((released / "panel/panel.json").read_text())
    for table, name in ((panel.means, "panel.csv"), (panel.noise, "noise.csv")):
        assert_frame_equal(table, pd.read_csv(released / "panel" / name, index_col=0), check_names=False)
    assert panel.calibration.T.to_dict("list") == about["calibration"]
    assert (panel.description, [list(cited) for cited in panel.citations]) == (about["description"], about["citations"])
    fractions = cytowas.deconvolve(released / "mixed.csv", panel=released / "panel").fractions
    assert_allclose(fractions, pd.read_csv(released / "mixed.fractions.csv", index_col=0), atol=0.01)


@pytest.mark.parametrize("value", [8e36, -np.inf, 5])
def test_version_1_is_checked_against_its_range(released, value):
    overwrite(released / "combat.zarr", value)
    with pytest.raises(InputError, match=r"combat.zarr is damaged.*impossible value"):
        read_whole(released / "combat.zarr")


@pytest.mark.parametrize("part", ["X/0.0", "var/cpg/0", "var/pos/values/.zarray", "layers/depth/.zarray", ".zattrs"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"cut")])
def test_version_1_with_a_part_lost_or_cut_is_refused(released, part, damage):
    damage(released / "reads.zarr" / part)
    with pytest.raises(InputError, match=r"reads.zarr is damaged"):
        read_betas(released / "reads.zarr")
