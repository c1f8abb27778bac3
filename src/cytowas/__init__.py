"""From DNA methylation in mixed tissue to cell fractions and a calibrated EWAS.

The public names are listed in ``__init__.pyi``. They load on first use, so that importing the package
and ``cytowas --help`` are instant.
"""

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
