"""Render scorecards, plots and HTML reports from DataFrames and xarray objects."""

from importlib import import_module
from typing import Any

from scorecards.api import draw, latex, markdown, pages

# The public plot functions of each module of `scorecards.plots`. A module is imported on first use,
# so that `import scorecards` does not import matplotlib.
PLOT_FUNCTIONS = {
    "case_maps": ("plot_fields",),
    "distribution_diagrams": ("plot_diurnal_cycle", "plot_joint_histogram", "plot_qq"),
    "error_decomposition": ("plot_blending_gains", "plot_difference_sources", "plot_error_components"),
    "event_diagrams": (
        "plot_confusion_matrix",
        "plot_economic_value",
        "plot_performance",
        "plot_precision_recall",
        "plot_rank_histogram",
        "plot_reliability",
        "plot_roc",
    ),
    "object_maps": ("plot_exceedance_probability", "plot_objects"),
    "scale_diagrams": ("plot_fss", "plot_pooled_crps", "plot_scores_by_lead", "plot_spectra"),
    "score_maps": ("plot_score_maps", "plot_zonal_sections"),
    "smoothing_diagrams": ("plot_information_noise", "plot_spherical_spectra"),
    "station_series": ("plot_station_series",),
    "study_plots": ("plot_dropped_modes", "plot_group_skill", "plot_intervals", "plot_specification_curve"),
    "time_series": ("plot_availability", "plot_time_series"),
    "track_maps": ("plot_tracks",),
}
_MODULE_BY_FUNCTION = {name: module for module, names in PLOT_FUNCTIONS.items() for name in names}

__all__ = ["draw", "latex", "markdown", "pages"]
__all__ += list(_MODULE_BY_FUNCTION)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_FUNCTION:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"scorecards.plots.{_MODULE_BY_FUNCTION[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
