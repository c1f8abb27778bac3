import gzip

import numpy as np
import pandas as pd
import pytest

import cytowas

OPTIONS = {"correct": "none", "p_values": "limma"}


def test_share_has_only_the_exports_without_cpgs_of_a_few_people(study, tmp_path):
    betas, cases = study.betas[-100:].copy(), study.samples.index[study.samples["case"] == 1]
    betas.iloc[3, 8:], betas.loc[betas.index[5], cases[4:]] = np.nan, np.nan
    places = pd.DataFrame({"chr": "1", "pos": 1000 + 50 * np.arange(100)}, betas.index)
    exports = "metal,catalog,neighbours,betas"
    result = cytowas.ewas(betas, study.samples, "~ case", annotation=places, export=exports, **OPTIONS)
    folder = result.save(tmp_path / "out", report=False)
    assert result.results["p"].iloc[5] > 0
    shared = sorted((folder / "share").iterdir())
    assert [path.name for path in shared] == ["ewas_catalog.csv", "metal.txt", "neighbours.csv.gz"]
    for path in shared:
        content = path.read_bytes()
        assert content == (folder / path.name).read_bytes()
        text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode()
        assert [name for name in betas.columns if name in text] == []
        assert [cpg for cpg in betas.index if cpg not in text] == list(betas.index[[3, 5]])


def test_exports_of_a_small_group_are_withheld_unless_the_limit_is_lowered(study, tmp_path):
    inputs = study.betas[-100:], study.samples.assign(rare=np.arange(60) < 3), "~ rare"
    result = cytowas.ewas(*inputs, export="metal", **OPTIONS)
    assert "Withheld metal.txt" in result.notes[0]
    assert not list(result.save(tmp_path / "a", report=False).rglob("metal.txt"))
    lowered = cytowas.ewas(*inputs, export="metal", min_group=3, **OPTIONS).save(tmp_path / "b", report=False)
    assert len(pd.read_csv(lowered / "share/metal.txt", sep="\t")) == 100
    with pytest.raises(cytowas.InputError, match="min_group= has no effect"):
        cytowas.ewas(*inputs, min_group=3)
