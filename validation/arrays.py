"""How often contamination is flagged: in real arrays as they are, and in computed mixtures of two of them."""

from dataclasses import replace
from itertools import permutations

from common import print_table, validation_data

from cytowas.io.arrays.idat_sheet import find_samples
from cytowas.preprocessing.kinds import sort_into_kinds
from cytowas.preprocessing.quality.contamination import allele_fractions, contamination
from cytowas.preprocessing.quality.decisions import is_contaminated

STUDIES = {
    "Dim saliva": ("hm450-saliva", "manifests/hm450_probes.csv.gz"),
    "Bright normal and tumour tissue": ("hm450-cutdown-idat", "hm450-cutdown-idat/probes.csv"),
}
FAILED = "GSM1865172"


def flagged(main, other, share):
    mixed = {name: (1 - share) * getattr(main, name) + share * getattr(other, name) for name in ("snps", "controls")}
    return is_contaminated(*contamination(allele_fractions(replace(main, **mixed))))


def rows():
    data = validation_data() / "arrays"
    for label, (folder, manifest) in STUDIES.items():
        sheet, pairs = find_samples([data / folder], data / folder / "SampleSheet.csv")
        layout = sort_into_kinds(pairs, [data / manifest], [data / "manifests/hm450_controls.csv"])[0].layout
        people = sheet.get("person", sheet.index)
        arrays = [(person, layout.read(pair)) for person, pair in zip(people, pairs, strict=True) if person != FAILED]
        mixtures = [(main, other) for (one, main), (another, other) in permutations(arrays, 2) if one != another]
        row = {"Arrays": label, "Unmixed": f"{sum(flagged(main, main, 0) for _, main in arrays)} of {len(arrays)}"}
        for share in (0.05, 0.1, 0.2, 0.5):
            row[f"{share:.0%}"] = f"{sum(flagged(*pair, share) for pair in mixtures)} of {len(mixtures)}"
        yield row


if __name__ == "__main__":
    print_table(rows())
