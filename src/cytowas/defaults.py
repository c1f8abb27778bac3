"""The options' defaults, each written once for the command, the API and the layers below. Light, for ``--help``.

Those that only ``ewas`` and ``compare`` have stand beside their options, in ``association/options.py``.
"""

from typing import Final

SEED: Final = 0
VALUES: Final = "beta"
MIN_DEPTH: Final = 5
PANEL: Final = "auto"
ESTIMATOR: Final = "auto"

# preprocess and combat
NORMALISE: Final = "noob"
DETECTION: Final = "negative"
PROBE_FAILURES: Final = 0.25
COMBAT_PRIOR: Final = "parametric"
COMBAT_SCALE: Final = "m"

# panel build and evaluate
CELL_TYPE: Final = "cell_type"
SELECT: Final = "auto"
FOLDS: Final = 5
IDOL_ITERATIONS: Final = 500
IDOL_DELTA: Final = 0.5
IDOL_TOLERANCE: Final = 0.05
IDOL_CANDIDATES: Final = 300
PERMUTATIONS: Final = 9999

# enrich
GENE_SETS: Final = "go-bp"
ENRICHMENT_METHOD: Final = "corrected"
HIT_FDR: Final = 0.05
MIN_SET_SIZE: Final = 20
MAX_SET_SIZE: Final = 500

# meta
RANDOM_EFFECTS: Final = "dl"
MIN_STUDIES: Final = 1
LEAVE_ONE_OUT: Final = "hits"

# power
POWER: Final = 0.8
ALPHA: Final = 0.05
PRICE: Final = 300.0
POWER_CORRECTIONS: Final = "none,reference,auto"

# reproduce
KAUSHAL_SAMPLES: Final = 600
KAUSHAL_CPGS: Final = 2000
KAUSHAL_EFFECT: Final = 0.3
TRAINING_SET: Final = "AdultMixed"
