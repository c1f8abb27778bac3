import errno
import gzip
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cytowas
from cytowas import InputError
from cytowas.io.matrices.betas import read_betas
from cytowas.io.output import output_folder, reserved, unguarded, write_csv


def write(folder, *names, command="ewas", inputs=(), fail=False):
    with output_folder(folder, {"command": command, "inputs": dict(enumerate(inputs))}) as staging:
        for name in names:
            (staging / name).write_text("new")
        if fail:
            raise OSError("disk full")


def contents(folder):
    return sorted(path.name for path in folder.iterdir())


def test_csv_keeps_every_digit_and_keeps_text_as_text():
    frame = pd.DataFrame({"=A1": [-1 / 3, np.nan, 1e-300]}, pd.Index(["=1+1", 'a,"b"', "@x"], name="sample"))
    write_csv(frame, stream := io.BytesIO())
    read = pd.read_csv(io.BytesIO(stream.getvalue()), index_col=0)
    assert read.index.tolist() == ["'=1+1", 'a,"b"', "'@x"]
    np.testing.assert_array_equal(read["'=A1"], frame["=A1"])


@given(st.data(), st.sampled_from(",\t"))
def test_csv_of_any_columns_reads_back(data, delimiter):
    def column(cells):
        return data.draw(st.lists(cells, min_size=5, max_size=5))

    words = st.none() | st.text('a1 ,"\n\té[].0', min_size=1)
    floats = {name: column(st.floats(allow_infinity=name == "z") | st.integers(-99, 99).map(float)) for name in "xyz"}
    frame = pd.DataFrame({"n": column(st.integers(-9, 9)), "text": pd.array(column(words), str), **floats})
    frame.insert(4, "group", pd.Categorical(frame["text"]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cytowas.io.output._CELLS_PER_PIECE", 12)
        write_csv(frame, stream := io.BytesIO(), delimiter=delimiter)
    types = {"text": str, "group": str} | dict.fromkeys(floats, float)
    # Python parses the numbers, since some versions of pandas lose their last digits.
    read = pd.read_csv(io.BytesIO(stream.getvalue()), sep=delimiter, dtype=dict.fromkeys(types, str))
    read = read.assign(**{name: [float(cell) for cell in read[name]] for name in floats})
    read = read.assign(text=unguarded(read["text"]), group=unguarded(read["group"]))
    pd.testing.assert_frame_equal(read, frame.astype(types), check_exact=True)


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path):
    write(tmp_path / "out", "results.csv", "fractions.csv")
    (tmp_path / "out/notes.txt").write_text("mine")
    write(tmp_path / "out", "results.csv")
    assert contents(tmp_path / "out") == ["notes.txt", "results.csv", "run.json"]


def test_a_failure_leaves_nothing_new_and_damages_nothing_old(tmp_path):
    write(tmp_path / "old", "results.csv")
    for name in ("old", "new"):
        with pytest.raises(OSError, match="disk full"):
            write(tmp_path / name, "other.csv", fail=True)
    assert contents(tmp_path) == ["old"]
    assert contents(tmp_path / "old") == ["results.csv", "run.json"]


def test_users_files_other_commands_results_and_inputs_are_never_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match=r"already has results\.csv"):
        write(tmp_path, "results.csv")
    assert (tmp_path / "results.csv").read_text() == "mine"

    write(tmp_path / "out", "betas.csv")
    with pytest.raises(InputError, match=r"already has run\.json"):
        write(tmp_path / "out", "fractions.csv", command="deconvolve")
    with pytest.raises(InputError, match=r"already has betas\.csv"):
        write(tmp_path / "out", "betas.csv", inputs=[tmp_path / "out/betas.csv"])


def test_a_link_to_nowhere_is_not_overwritten(tmp_path):
    (tmp_path / "results.csv").symlink_to(tmp_path / "unmounted/results.csv")
    with pytest.raises(InputError, match=r"already has results\.csv"):
        write(tmp_path, "results.csv")


def test_an_ending_in_capitals_names_the_same_format(study, tmp_path):
    path = cytowas.convert(study.betas.head(), tmp_path / "BETAS.CSV.GZ")
    assert contents(tmp_path) == ["BETAS.CSV.GZ"]
    assert gzip.decompress(path.read_bytes()).startswith(b"cpg,")


def test_h5ad_takes_a_sheet_with_nullable_floats(study, tmp_path):
    pytest.importorskip("anndata")
    sheet = pd.DataFrame({"dose": pd.array([0.5, None], "Float64")}, study.betas.columns[:2])
    path = cytowas.convert(study.betas.head(), tmp_path / "betas.h5ad", samples=sheet)
    np.testing.assert_array_equal(read_betas(path).sheet["dose"], [0.5, np.nan])


def test_nothing_is_written_inside_a_store_or_a_saved_input(study, tmp_path):
    store = cytowas.convert(study.betas.head(), tmp_path / "betas.zarr")
    (tmp_path / "link").symlink_to(store)
    before = sorted(store.rglob("*"))
    for place in (store, store / "X", store / "new/deeper", tmp_path / "link"):
        with pytest.raises(InputError, match="inside the store"):
            cytowas.convert(store, place / "copy.csv")
        with pytest.raises(InputError, match="inside the store"):
            write(place, "results.csv")
    assert sorted(store.rglob("*")) == before

    write(tmp_path / "panel", "panel.csv", command="panel build")
    with pytest.raises(InputError, match="which is an input"):
        write(tmp_path / "panel/out", "results.csv", inputs=[tmp_path / "panel"])


def test_an_input_within_an_earlier_result_is_not_removed_with_it(tmp_path):
    with output_folder(tmp_path, {"command": "ewas", "inputs": {}}) as staging:
        (staging / "part").mkdir()
        (staging / "part/table.csv").write_text("kept")
    write(tmp_path, "results.csv", inputs=[tmp_path / "part/table.csv"])
    assert (tmp_path / "part/table.csv").read_text() == "kept"


@pytest.mark.parametrize("appears", [False, True])
def test_of_two_runs_to_one_folder_the_second_says_so(tmp_path, appears):
    folder = tmp_path / "new/out"
    with ThreadPoolExecutor(1) as other, reserved(folder):
        if appears:
            write(folder, "first.csv")
        with pytest.raises(InputError, match="Another run is writing"):
            other.submit(write, folder, "second.csv").result()
        other.submit(write, tmp_path / "new/beside", "second.csv").result()
        write(folder, "first.csv")
    assert (contents(tmp_path), contents(folder)) == (["new"], ["first.csv", "run.json"])


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_still_takes_output(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "no locks")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with reserved(tmp_path / "out"):
        write(tmp_path / "out", "results.csv")
    assert (contents(tmp_path), contents(tmp_path / "out")) == (["out"], ["results.csv", "run.json"])
