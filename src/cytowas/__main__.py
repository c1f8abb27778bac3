"""The ``cytowas`` process, also as ``python -m cytowas``."""

import atexit
import gc


def run() -> None:
    """Run the command in a process of its own."""
    # Searching the libraries' objects for cycles, as they load and again at exit, is a quarter of a small run.
    gc.set_threshold(30_000)
    atexit.register(gc.freeze)

    from cytowas.cli import main

    main()


if __name__ == "__main__":
    run()
