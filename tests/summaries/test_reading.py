import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cytowas
from cytowas import InputError
from cytowas.summaries.reading import PLACES, SPANS, TESTS, read_statistics
from cytowas.summaries.statistics import is_extract


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(0)
    se = rng.lognormal(-6, 0.5, 100)
    z = rng.normal(0, 2, 100)
    columns = {"effect": z * se, "se": se, "p": 2 * stats.norm.sf(abs(z)), "n": 1200.0}
    return pd.DataFrame(columns, pd.Index([f"cg{i:08}" for i in range(100)], name="cpg"))


def read(source, wanted=TESTS, **named):
    return read_statistics(source, "the results", wanted, named).table


def assert_same(table, clean):
    assert {"effect", "se", "p"} <= set(table)
    pd.testing.assert_frame_equal(table, clean[table.columns], rtol=1e-9, atol=0)


LAYOUTS = {
    "limma": lambda b, s, p, n: {"logFC": b, "AveExpr": 0.5, "t": b / s, "P.Value": p, "adj.P.Val": 1.0, "B": -3.0},
    "METAL": lambda b, s, p, n: {"Allele1": "a", "Effect": b, "StdErr": s, "P-value": p, "HetPVal": 0.5},
    "meffil": lambda b, s, p, n: {"p.value": p, "t.statistic": 1.0, "coefficient": b, "coefficient.se": s, "n": n},
    "PACE": lambda b, s, p, n: {"n": n, "coef_smokeYes": b, "se_smokeYes": s, "pval_smokeYes": p, "warnings": "none"},
    "term first": lambda b, s, p, n: {"delta_beta": 0.0, "bmi.beta": b, "bmi.se": s, "bmi.p": p, "p": 0.5},
    "R summary": lambda b, s, p, n: {"Estimate": b, "Std. Error": s, "t value": b / s, "Pr(>|t|)": p},
    "CpGassoc": lambda b, s, p, n: {"T.statistic": b / s, "P.value": p, "effect.size": b, "std.error": s},
    "no p": lambda b, s, p, n: {"BETA": b, "SE": s},
    "no se": lambda b, s, p, n: {"Beta": b, "P": p},
    "odds ratios": lambda b, s, p, n: {
        "OR": np.exp(b),
        "lower": np.exp(b - stats.norm.isf(0.025) * s),
        "upper": np.exp(b + stats.norm.isf(0.025) * s),
        "P": p,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_programs_columns_are_found(layout, clean, tmp_path):
    table = pd.DataFrame(LAYOUTS[layout](*(clean[name] for name in clean))).rename_axis(None)
    table.to_csv(path := tmp_path / "table.csv")
    assert_same(read(path), clean)
    assert_same(read(table), clean)


FORMS = {
    "R's write.table": lambda t: t.rename_axis(None).to_csv(sep=" ", quoting=2, index_label=False).encode(),
    "row numbers": lambda t: t.reset_index().to_csv().encode(),
    "decimal commas": lambda t: t.to_csv(sep=";", decimal=",", lineterminator="\r\n").encode("utf-8-sig"),
    "UTF-16": lambda t: t.to_csv(sep="\t").encode("utf-16"),
    "gzip": lambda t: gzip.compress(t.to_csv(sep="\t").encode()),
    "a title": lambda t: b"Table S2: all CpGs\n\n" + t.to_csv().encode() + b"\n,,,,\n",
    "aligned": lambda t: t.reset_index().to_string(index=False, float_format="{:.12g}".format).encode(),
    "typeset": lambda t: (
        t.assign(n="1,200").to_csv(float_format="%.12e").replace("e-", " × 10-").replace("-", "−").encode()
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_table(form, clean, tmp_path):
    (path := tmp_path / "table").write_bytes(FORMS[form](clean))
    assert_same(table := read(path), clean)
    assert "n" in table


def test_a_long_file_may_turn_untidy_late(clean, tmp_path, monkeypatch):
    monkeypatch.setattr("cytowas.summaries.cells._PIECE_BYTES", 500)
    (path := tmp_path / "table.csv").write_text(clean.to_csv() + "cg99999998,1,0.1,<2e-16,9\ncg99999999,#NUM!,NA,,9\n")
    table = read(path)
    assert_same(table.iloc[:100], clean)
    assert_allclose(table.iloc[100:], [[1, 0.1, 2e-16, 9], [np.nan, np.nan, np.nan, 9]])


def test_our_own_results_read_alike_in_every_form(study, tmp_path):
    result = cytowas.ewas(study.betas, study.samples, "~ case + age", correct="none", export="metal")
    folder = result.save(tmp_path / "out", report=False)
    result.results.to_parquet(tmp_path / "results.parquet")
    exported = read(folder / "metal.txt")
    for source in (result, result.results, folder, folder / "results.csv", tmp_path / "results.parquet"):
        assert_same(read(source), exported)
    assert read_statistics(folder, "", TESTS).term == "case"


@pytest.mark.parametrize("yes", [True, "TRUE", 1])
def test_a_raised_p_value_widens_the_error(clean, yes, tmp_path):
    table = clean.assign(df=np.inf, p_raised=[yes] + ["FALSE" if yes == "TRUE" else type(yes)(0)] * 99)
    table.iloc[0, :3] = [5.0, 1.0, 0.01]
    table.to_csv(path := tmp_path / "results.csv")
    for source in (table, path):
        assert_allclose(read(source)["se"], [5 / stats.norm.isf(0.005), *clean["se"].iloc[1:]])


def test_a_joint_test_has_no_standard_error(clean):
    assert "se" not in read(clean.drop(columns="se").assign(f=3.0))


def test_cochrans_q_is_no_false_discovery_rate(clean):
    assert "fdr" not in read(clean.assign(Q=0.5, Q_p=0.9), ["fdr"])
    assert "fdr" in read(clean.assign(q=0.5), ["fdr"])


def test_positions_name_cpgs_that_have_no_id():
    table = read(pd.DataFrame({"chr": [1, "X"], "pos": [1e5, 20], "p": 0.5}), ["p", *PLACES])
    assert list(table.index) == ["chr1:100000", "chrX:20"]


def test_row_names_may_be_any_ids_and_named_spans_are_regions():
    assert list(read(pd.DataFrame({"p": 0.5}, ["1_100", "1_200"])).index) == ["1_100", "1_200"]
    spans = pd.DataFrame({"name": "DMR1", "chr": [1], "start": 5, "end": 9})
    assert read_statistics(spans, "the hits", SPANS).of_regions


def test_one_of_several_terms_must_be_named(clean):
    table = pd.concat([clean.add_suffix("_ex") * 0.5, clean.add_suffix("_current")], axis=1)
    with pytest.raises(InputError, match="several terms: effect_ex, effect_current"):
        read(table)
    assert_same(read(table, effect="b1,effect_current"), clean)


def test_mistakes_are_explained(clean, tmp_path):
    text, path = clean.to_csv(), tmp_path / "table.csv"
    for content, message in (
        (text + "cg99999999,0.1,oops,0.5,9\n", "'oops' in column se is not a number"),
        (text + "cg99999999,0.1", "cut short"),
        (text + "cg99999999,0.1,-9,-9,9\n", "-9 as the p of cg99999999"),
        (text.partition("\n")[2], "no header"),
        (clean.to_csv(index=False), "no column of CpG IDs"),
    ):
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            read(path)


def test_a_folder_stands_for_its_only_table_of_results(clean, tmp_path):
    for name in ("bmi.csv", "summary.csv", "table_one.csv"):
        clean.to_csv(tmp_path / name)
    assert_same(read(tmp_path), clean)
    clean.to_csv(tmp_path / "smoking.csv")
    with pytest.raises(InputError, match=r"no results.csv.*bmi.csv, smoking.csv"):
        read(tmp_path)


@pytest.mark.parametrize("n", [30, 300, 30_000])
@pytest.mark.parametrize("spread", [1, 4])
def test_whole_studies_are_told_from_extracts(n, spread):
    for seed in range(10):
        p = 2 * stats.norm.sf(abs(np.random.default_rng(seed).normal(0, spread, n)))
        assert not is_extract(p)
        if n >= 300:
            assert all(is_extract(values[values < cut]) for values in (p, p.round(2)) for cut in (0.04, 0.1, 0.3))
