"""The demonstration: a default EWAS of a simulated, confounded blood study."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults, journal
from cytowas.api.ewas import EwasResult, ewas
from cytowas.association.analysis import FDR
from cytowas.methods import Statement
from cytowas.options import Memory
from cytowas.simulation.blood import SimulatedStudy, simulate_blood

if TYPE_CHECKING:
    from cytowas.report.page import Page

_SIMULATED = (
    "These data are simulated: mixtures of an embedded panel's cell-type means, with more neutrophils and a "
    "hidden batch shift in cases, and true effects at 1% of CpGs."
)


@dataclass(frozen=True, eq=False, repr=False)
class DemoResult(EwasResult):
    """An EWAS result along with its simulated inputs and their truth."""

    study: SimulatedStudy

    @property
    def scores(self) -> pd.DataFrame:
        """True and false hits with and without the correction."""
        affected = self.study.effects != 0
        hits = {"Without cell-type correction": self.unadjusted["fdr"] < FDR, "Corrected": self.results["fdr"] < FDR}
        rows = {
            name: ((hit & affected).sum(), (hit & ~affected).sum(), (~hit & affected).sum())
            for name, hit in hits.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["true hits", "false hits", "missed"]).rename_axis(
            "model"
        )

    def _tables(self) -> dict[str, pd.DataFrame]:
        return super()._tables() | {
            "simulated_betas.csv": self.study.betas,
            "simulated_samples.csv": self.study.samples,
            "simulated_fractions.csv": self.study.fractions,
            "simulated_effects.csv": self.study.effects.to_frame(),
        }

    def _summary(self) -> dict[str, Any]:
        return super()._summary() | {"simulated": True}

    def _page(self) -> "Page":
        from cytowas.report.page import Section, Table

        page = super()._page()
        truth = Section(
            "Against the simulated truth", [Table(self.scores, f"Hits at a false discovery rate of {FDR}.")]
        )
        methods = (Statement("The data were simulated"), *page.methods)
        return replace(
            page,
            title=f"{page.title} (simulated data)",
            lead=f"{_SIMULATED} {page.lead}",
            sections=[truth, *page.sections],
            methods=methods,
        )


def demo(*, seed: int = defaults.SEED, threads: int | None = None, memory: Memory = None) -> DemoResult:
    """Simulate a study and analyse it with the defaults."""
    journal.note(_SIMULATED)
    study = simulate_blood(seed=seed)
    study = replace(study, betas=study.betas.round(4))
    result = ewas(study.betas, study.samples, "~ case + age + sex", seed=seed, threads=threads, memory=memory)
    parts: dict[str, Any] = {field.name: getattr(result, field.name) for field in fields(result)}
    parts["run"] = replace(result.run, command="demo")
    return DemoResult(**parts, study=study)
