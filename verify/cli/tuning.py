"""Process-wide performance settings for the command line. The Python API does not apply them."""

import atexit
import gc
import os
from contextlib import AbstractContextManager

from verify.core.processes import configure_allocator
from verify.core.render_process import start_render_process


def _freeze_imported_objects(*_: object) -> None:
    """Exempt all objects from collection. At the first collection, nearly all are from imports."""
    gc.freeze()
    gc.callbacks.remove(_freeze_imported_objects)


def tune_process() -> None:
    # dask supplies the parallelism; BLAS threads would only compete with its workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a million long-lived objects, which the garbage collector would scan repeatedly.
    gc.set_threshold(200_000, 20, 100)
    gc.callbacks.append(_freeze_imported_objects)
    atexit.register(gc.freeze)
    configure_allocator()


def start_card_renderer() -> AbstractContextManager[None]:
    return start_render_process("scorecards.card.renderer")
