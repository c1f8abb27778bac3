"""Arrays in, arrays out: no pandas, files or printing.

Modules that use Numba are imported where they are first needed, because Numba is slow to load.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
