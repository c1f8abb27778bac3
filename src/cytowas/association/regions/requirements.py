"""What regions ask of a study, checked before any CpG is tested."""

from cytowas.association.corrections import declared
from cytowas.association.options import AnalysisOptions
from cytowas.association.study import Study
from cytowas.errors import InputError
from cytowas.io.annotation.positions import rows_for
from cytowas.io.annotation.sources import annotation_of


def check_regions(study: Study, options: AnalysisOptions) -> None:
    """Refuse regions, or the export for pooling them, if the study cannot give them."""
    method = options.regions_by
    if method is None and "neighbours" not in options.exports:
        return
    annotation = annotation_of(study.matrix)
    if annotation is None or "pos" not in annotation or rows_for(annotation, study.matrix.cpgs)["pos"].isna().all():
        raise InputError(
            "Regions need the CpGs' positions, which are not known. Give --annotation: the array's name, its manifest, "
            "or a table with the columns probe_id, chr and pos."
        )
    for_dmrff = method == "dmrff" or "neighbours" in options.exports
    if for_dmrff and study.design.outcome is not None:
        raise InputError("dmrff's method needs methylation as the outcome. With this model, use --regions alone.")
    if for_dmrff and study.design.n_tested > 1:
        raise InputError(
            f"{study.design.tested} has {study.design.n_tested} coefficients, but dmrff's method can take only one. "
            "Name it with --test, or use --regions alone."
        )
    # A correction that cannot be fitted robustly is one that does not leave the tests to the linear model.
    if method == "scan" and "robust" not in declared(options.correct).options:
        raise InputError(
            f"{options.correct} has tests of its own, which the scan for regions cannot repeat. Choose another "
            "correction, or --region-method dmrff."
        )
