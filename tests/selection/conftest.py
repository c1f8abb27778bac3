import numpy as np
import pandas as pd
import pytest

from cytowas.selection.purified import read_purified

TYPES = ["Bcell", "CD4T", "Gran", "NK"]


class Cells:
    """Simulated blood cells, whose donors differ along two shared directions."""

    def __init__(self, n_cpgs=400):
        rng = np.random.default_rng(7)
        self.cpgs = pd.Index([f"cg{i:08d}" for i in range(n_cpgs)], name="cpg")
        self.means = np.full((n_cpgs, len(TYPES)), 0.5)
        marked = np.arange(n_cpgs // 2)
        self.means[marked, marked % len(TYPES)] += rng.choice([-1, 1], len(marked)) * rng.uniform(0.1, 0.3, len(marked))
        # The directions lean towards the cell types' own, so that they mislead ordinary least squares.
        self.directions = 0.015 * rng.standard_normal((n_cpgs, 2)) + 0.1 * (self.means[:, :2] - self.means[:, 2:])

    def purified(self, n_donors, seed=0):
        """Betas and a sheet, with one sample of each type from each donor."""
        rng, n = np.random.default_rng(seed), n_donors * len(TYPES)
        names = [f"d{donor}_{name}" for donor in range(n_donors) for name in TYPES]
        values = np.tile(self.means, n_donors) + self.directions @ rng.standard_normal((2, n))
        values += rng.normal(0, 0.02, values.shape)
        sheet = {"cell_type": TYPES * n_donors, "donor": np.repeat(range(n_donors), len(TYPES))}
        return pd.DataFrame(values.clip(0, 1), self.cpgs, names), pd.DataFrame(sheet, names)

    def mixed(self, n, seed=1):
        """Betas and true fractions, each mixture from a new donor."""
        rng, names = np.random.default_rng([seed, 1]), [f"mix{i}" for i in range(n)]
        truth = rng.dirichlet(np.ones(len(TYPES)), n)
        values = (self.purified(n, seed)[0].to_numpy().reshape(-1, n, len(TYPES)) * truth).sum(axis=2)
        values += rng.normal(0, 0.01, values.shape)
        return pd.DataFrame(values.clip(0, 1), self.cpgs, names), pd.DataFrame(truth, names, TYPES)


@pytest.fixture(scope="session")
def cells():
    return Cells()


@pytest.fixture(scope="session")
def in_r(validation_data):
    """Reads one of R's results on the multitissue samples."""
    return lambda name: pd.read_csv(validation_data / f"expected/deconvolution/multitissue_{name}.csv.gz", index_col=0)


@pytest.fixture(scope="session")
def multitissue(validation_data, in_r):
    """The real purified samples that R's results are from."""
    sheet = pd.read_csv(validation_data / "sorted/multitissue/samples.csv")
    used = (sheet["split"] == "train") & sheet["cell_type"].isin(in_r("idol_candidates").columns)
    return read_purified(validation_data / "sorted/multitissue", sheet[used])
