"""``python -m cytowas``."""

from cytowas.cli import main

main()
