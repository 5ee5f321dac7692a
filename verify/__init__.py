"""Weather-forecast verification, from forecast files to a scorecard with significance tests."""

import importlib
from typing import TYPE_CHECKING, Any

from verify.core.errors import InputError, RunError

if TYPE_CHECKING:
    from verify.api import check, compare, merge, open_sums, prune, report, run, run_shard, study
    from verify.engine.arrays.evaluation import evaluate
    from verify.engine.pair_export import export_pairs
    from verify.engine.paired_arrays import open_pairs
    from verify.evaluator import Evaluator
    from verify.exchange.met.importing import import_met
    from verify.exchange.wmo import export_wmo
    from verify.metrics.custom import own_metric
    from verify.monitoring import monitor
    from verify.regridding.data_arrays import regrid
    from verify.reporting.notebook import Result

    __version__: str

__all__ = [
    "Evaluator",
    "InputError",
    "Result",
    "RunError",
    "check",
    "compare",
    "evaluate",
    "export_pairs",
    "export_wmo",
    "import_met",
    "merge",
    "monitor",
    "open_pairs",
    "open_sums",
    "own_metric",
    "prune",
    "regrid",
    "report",
    "run",
    "run_shard",
    "study",
]
# The module of each public name that verify.api does not define.
_MODULE_BY_NAME = {
    "Evaluator": "verify.evaluator",
    "Result": "verify.reporting.notebook",
    "evaluate": "verify.engine.arrays.evaluation",
    "export_pairs": "verify.engine.pair_export",
    "export_wmo": "verify.exchange.wmo",
    "import_met": "verify.exchange.met.importing",
    "monitor": "verify.monitoring",
    "open_pairs": "verify.engine.paired_arrays",
    "own_metric": "verify.metrics.custom",
    "regrid": "verify.regridding.data_arrays",
}


def __getattr__(name: str) -> Any:
    # Names are imported on first use, so that the command line's help does not load NumPy.
    if name == "__version__":
        from importlib import metadata

        return metadata.version("wxverify")
    if name not in __all__:
        raise AttributeError(f"module 'verify' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULE_BY_NAME.get(name, "verify.api")), name)


def __dir__() -> list[str]:
    return sorted({*__all__, "__version__"})
