import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import cytowas
from cytowas import InputError
from cytowas.summaries.meta.checks import check_cohorts
from cytowas.summaries.meta.cohorts import line_up
from cytowas.summaries.statistics import SummaryStatistics

N_CPGS, N_TRUE = 3000, 60
CPGS = pd.Index([f"cg{i:08}" for i in range(N_CPGS)], name="cpg")
SD, SIGNS = np.random.default_rng(0).lognormal(-3, 0.6, N_CPGS), np.resize([1, -1], N_CPGS)


def cohort(seed, n=400, strength=1.0, spread=1.0, bias=0.0, noise=1.0):
    """Simulated results, in which the first CpGs have a z of 4 at n = 400. ``spread`` is the exposure's SD."""
    rng = np.random.default_rng(seed)
    se = SD / np.sqrt(n) / spread * rng.lognormal(0, 0.1, N_CPGS)
    effect = 0.2 * strength * SD * SIGNS * (np.arange(N_CPGS) < N_TRUE) + se * rng.normal(bias, noise, N_CPGS)
    return pd.DataFrame({"effect": effect, "se": se, "p": 2 * stats.t.sf(abs(effect / se), n - 5), "n": n}, CPGS)


def times(table, factor):
    return table.assign(effect=table["effect"] * factor, se=table["se"] * abs(factor))


def check(cohorts):
    return check_cohorts(line_up({name: SummaryStatistics(name, table) for name, table in cohorts.items()}), ())


@pytest.fixture(scope="module")
def three():
    return {"a": cohort(1), "b": cohort(2, n=200), "c": cohort(3, n=900)}


def test_pooling_finds_what_is_there_and_nothing_else(three):
    result = cytowas.meta(three)
    found = result.hits.index.isin(CPGS[:N_TRUE])
    assert found.sum() == N_TRUE
    assert (~found).sum() <= 8
    assert stats.kstest(result.results["p"][N_TRUE:], "uniform").pvalue > 0.01
    assert result.run.journal.warnings == []
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).results, result.results)


def test_the_order_of_rows_and_cohorts_changes_only_the_directions(three):
    forward = cytowas.meta(three).results
    backward = cytowas.meta([table.sample(frac=1, random_state=i) for i, table in enumerate(three.values())][::-1])
    backward = backward.results.assign(direction=lambda table: table["direction"].str[::-1])
    pd.testing.assert_frame_equal(backward.loc[forward.index], forward)


@pytest.mark.parametrize(
    "options",
    [{"strength": 0}, {"strength": 3}, {"strength": -0.2}, {"n": 20}, {"n": 40_000}, {"spread": 0.12}, {"spread": 8}],
    ids=str,
)
@pytest.mark.parametrize("with_n", [True, False])
def test_an_honest_cohort_is_pooled(three, options, with_n):
    table = cohort(4, **options)
    assert len(check({**three, "d": table if with_n else table.drop(columns="n")})) == 4


@pytest.mark.parametrize(
    ("factor", "message"), [(100, "scale"), (0.01, "scale"), (7, "scale"), (0.25, "scale"), (-1, "sign reversed")]
)
@pytest.mark.parametrize("n", [150, 5000])
def test_another_scale_or_sign_stops_the_run(three, factor, message, n):
    with pytest.raises(InputError, match=f"of d .*{message}"):
        check({"d": times(cohort(4, n), factor), **three})


def test_a_faulty_cohort_can_be_rescaled_or_trusted(three):
    cohorts = {**three, "b": times(three["b"], -7)}
    with pytest.raises(InputError, match=r"rescale=.*name b with trust="):
        cytowas.meta(cohorts)
    pd.testing.assert_frame_equal(cytowas.meta(cohorts, rescale={"b": "-1/7"}).results, cytowas.meta(three).results)
    warnings = " ".join(cytowas.meta(cohorts, trust="b").run.journal.warnings)
    assert ("another scale" in warnings, "sign reversed" in warnings) == (True, True)


def test_faults_are_found_between_two_cohorts_and_without_any_signal(three):
    with pytest.raises(InputError, match="sign reversed"):
        cytowas.meta([three["a"], times(three["c"], -1)])
    with pytest.raises(InputError, match="another scale"):
        cytowas.meta([cohort(1, strength=0), times(cohort(2, strength=0), 100)])


def test_chance_imbalance_in_cell_composition_is_no_reversed_sign(three):
    """The noise of every CpG, hits included, follows one factor, as the others' true effects do."""
    loading = np.where(np.arange(N_CPGS) < N_TRUE, 0.9 * SIGNS, np.random.default_rng(0).uniform(-0.7, 0.7, N_CPGS))

    def with_factor(table, score):
        # Over all the factor's possible scores, each z keeps a variance of 1.
        effect = np.sqrt(1 - loading**2) * table["effect"] + score * loading * table["se"]
        return table.assign(effect=effect).drop(columns="p")

    cohorts = [with_factor(cohort(seed, strength=0), score) for seed, score in enumerate([5, 5, -2.5])]
    assert "may have its sign reversed" in " ".join(cytowas.meta(cohorts).run.journal.warnings)


def test_mistakes_are_explained(three):
    d = cohort(4)
    for table, options, message in (
        (d.assign(se=d["se"] ** 2), {}, "In d, p disagrees with effect / se"),
        (d.assign(effect=np.exp(d["effect"])), {}, "logarithm"),
        (three["b"].round(6), {}, "d has nearly the same statistics as b"),
        (pd.concat([d, cohort(5)]), {}, "several models or terms"),
        (d.set_axis([f"chr1:{i}" for i in range(N_CPGS)]), {}, "d has no CpG in common"),
        (d[["p"]], {}, "needs effect and se.*--column effect=NAME"),
        (d, {"rescale": {"e": 2}}, "No cohort is called e"),
        (d, {"rescale": {"d": 0}}, "other than 0"),
        (d, {"names": "x,y"}, "Give 4 different names"),
        (d, {"min_studies": 5}, "No CpG has results from 5 cohorts"),
        (d[d["p"] < 0.2], {"empirical_null": True}, "d sent fewer, or only the strongest"),
    ):
        with pytest.raises(InputError, match=message):
            cytowas.meta({**three, "d": table}, **options)
    with pytest.raises(InputError, match="two or more"):
        cytowas.meta(d)


def test_the_empirical_null_removes_bias_and_inflation_but_not_the_hits():
    cohorts = [cohort(seed, bias=0.4, noise=1.3, strength=1.3) for seed in range(4)]
    assert cytowas.meta(cohorts).inflation > 2
    result = cytowas.meta(cohorts, empirical_null=True)
    null = result.results["z"][N_TRUE:]
    assert_allclose([null.mean(), null.std()], [0, 1], atol=0.06)
    assert CPGS[:N_TRUE].isin(result.hits.index).all()
    assert "empirical null" in result.methods


def test_epicv2_probes_match_older_ids_and_replicates_count_once(three):
    d = cohort(4)
    replicates = d.iloc[:10].assign(effect=d["effect"] * 2).add_suffix("_TC21", axis=0)
    ours = cytowas.meta({**three, "d": pd.concat([d.add_suffix("_BC11", axis=0), replicates])}).results
    d.iloc[:10, 0] *= 1.5
    pd.testing.assert_frame_equal(ours, cytowas.meta({**three, "d": d}).results)
    alike = cytowas.meta([table.add_suffix("_BC11", axis=0) for table in three.values()])
    assert alike.results.index[0] == "cg00000000_BC11"


def test_a_cpg_that_one_cohort_has_keeps_its_estimate(three):
    cohorts = [three["a"], three["b"].iloc[1:]]
    result = cytowas.meta(cohorts, random="reml")
    row = result.results.iloc[0]
    assert row[["effect", "effect_random"]].tolist() == pytest.approx([three["a"]["effect"].iloc[0]] * 2)
    assert row[["i2", "q", "q_p", "tau2"]].isna().all()
    assert result.leave_one_out(CPGS[0])["p"].isna().all()
    assert "cohort2" in [label.get_text() for label in result.plot_forest(CPGS[0], Figure().gca()).get_yticklabels()]
    assert len(cytowas.meta(cohorts, min_studies=2).results) == N_CPGS - 1


def test_the_command_pools_files_and_its_folder_goes_into_enrich(three, command, tmp_path):
    places = {
        "chr": 1 + np.arange(N_CPGS) // 300,
        "pos": 1 + np.arange(N_CPGS),
        "gene": [f"G{i // 2}" for i in range(N_CPGS)],
    }
    paths = [tmp_path / name / "share/bmi.csv" for name in ("<b>$x$", "two", "three")]
    for path, table in zip(paths, three.values(), strict=True):
        path.parent.mkdir(parents=True)
        table.assign(**places).to_csv(path)
    status, _, messages = command("meta", *paths, "--leave-one-out", "all", "-o", out := tmp_path / "out")
    assert status == 0, messages
    table = pd.read_csv(out / "results.csv")
    assert list(table)[:11] == ["cpg", "effect", "se", "z", "p", "fdr", "n", "studies", "direction", "i2", "q_p"]
    assert table["direction"][:2].tolist() == ["+++", "---"]
    assert pd.read_csv(out / "cohorts.csv")["cohort"].tolist() == ["<b>$x$", "two", "three"]
    assert len(pd.read_csv(out / "leave_one_out.csv")) == 3 * N_CPGS
    page = (out / "report.html").read_text()
    assert ("&lt;b&gt;" in page, "<b>$" in page, "along the genome" in page) == (True, False, True)

    sets = ("\t".join([f"set{k}", "", *(f"G{i}" for i in range(30 * k, 30 * k + 30))]) for k in range(20))
    (gmt := tmp_path / "sets.gmt").write_text("\n".join(sets))
    assert command("enrich", out, "--sets", gmt, "--no-report", "-o", tmp_path / "sets")[0] == 0
    assert json.loads((tmp_path / "sets/run.json").read_text())["summary"]["enriched"] == 1


def test_regions_are_pooled_from_the_cohorts_neighbours(three, command, tmp_path):
    places = {"chr": "chr1", "pos": 10_000 * (1 + np.arange(N_CPGS) // 4) + 50 * (np.arange(N_CPGS) % 4), "sd": SD}
    following = 3 - np.arange(N_CPGS) % 4
    correlations = {f"r{step}": np.where(following >= step, 0.0, np.nan) for step in range(1, 21)}
    for name, table in three.items():
        (tmp_path / name).mkdir()
        table = times(table.assign(effect=table["effect"] * SIGNS), -1 if name == "b" else 1)
        table.to_csv(tmp_path / name / "results.csv")
        table.assign(**places, **correlations).to_csv(tmp_path / name / "neighbours.csv.gz")
    folders = [tmp_path / name for name in three]
    status, _, messages = command("meta", *folders, "--regions", "--rescale", "b=-1", "-o", out := tmp_path / "out")
    assert status == 0, messages
    found = pd.read_csv(out / "regions.csv").query("fdr < 0.05")
    assert (found["n_cpgs"].tolist(), found["end"].max()) == ([4] * 15, 150_150)
    assert_allclose(found["effect"], 0.2, atol=0.05)
    assert len((out / "regions.bed").read_text().splitlines()) == 15
    with pytest.raises(InputError, match=r"needs the file neighbours.csv.gz.*a has none"):
        cytowas.meta(three, regions=True)
