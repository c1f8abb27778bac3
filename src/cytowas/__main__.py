"""The ``cytowas`` process, also as ``python -m cytowas``."""

import atexit
import gc
import os


def run() -> None:
    """Run the command in a process of its own."""
    # Searching the libraries' objects for cycles, as they load and again at exit, is a quarter of a small run.
    # With Numba and Matplotlib they number about 400,000.
    gc.set_threshold(600_000)
    atexit.register(gc.freeze)
    # Verbs hold BLAS to one thread. Left alone, it starts one for each processor of the machine as it loads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

    from cytowas.cli import main

    main()


if __name__ == "__main__":
    run()
