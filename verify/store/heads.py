"""The head of a store: the recipe and variable definitions under which its sums are reported.

It is that of the last run, merge or prune, extended by the sums that were appended since.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from verify.core.diagnostics import DiagnosticType
from verify.core.inventory import Inventory
from verify.recipe.loading import make_recipe
from verify.store.definitions import iter_setting_differences
from verify.store.index_entries import EntryFile, IndexEntry
from verify.store.manifest import Manifest, StoredVariable
from verify.store.variable_union import reindex_variable, unite_variables

METRIC_NOT_STORED = DiagnosticType("metric_skipped", "skipped", "{metric} is skipped: {reason}")
# The neutral element of a union of time spans.
EMPTY_SPAN = (2**62, -(2**62))


def remove_cases(variable: StoredVariable) -> StoredVariable:
    """Return the definition, regions and statistics of `variable`, with no initial time."""
    axes = (np.zeros(0, np.int64), np.array(variable.leads), np.array(variable.levels))
    inventory = Inventory.from_masks(axes, np.zeros(1, "M8[s]"), np.zeros(0, bool), {})
    changes = {
        "inits": [],
        "availability": {},
        "inventory": inventory.model_copy(update={"truth_span": EMPTY_SPAN}),
        "notes": [note for note in variable.notes if note.code == METRIC_NOT_STORED.code],
        "rejections": [],
        "domain_gaps": {},
    }
    return variable.model_copy(update=changes)


def unite_recipes(recipes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the newest of `recipes`, which come oldest first, with the systems and scores of all."""
    united = dict(recipes[-1])
    for key in ("forecasts", "derived", "analyses", "probabilities", "units", "window"):
        united[key] = {name: value for recipe in recipes for name, value in (recipe.get(key) or {}).items()}
    # Each item is a name, or a mapping from one name to its definition.
    regions = [item for recipe in recipes for item in recipe["regions"]]
    united["regions"] = list(
        {item if isinstance(item, str) else next(iter(item)): item for item in regions}.values()
    )
    for key in ("metrics", "variables", "leads", "levels", "init_hours"):
        lists = [recipe.get(key) for recipe in recipes]
        items = [item for values in lists for item in values or ()]
        # None selects everything.
        united[key] = None if None in lists else list({repr(item): item for item in items}.values())
    for key in ("baseline", "climatology", "conditions", "gates", "maps"):
        united[key] = next((recipe[key] for recipe in reversed(recipes) if recipe.get(key)), united.get(key))
    return {key: value for key, value in united.items() if key in recipes[-1]} | {"period": None}


def _unite_definitions(variables: list[StoredVariable]) -> StoredVariable:
    variables = [
        variable for variable in variables if not any(iter_setting_differences(variable, variables[-1]))
    ]
    united = unite_variables(variables)
    axes = (np.zeros(0, np.int64), np.array(united.leads), np.array(united.levels))
    variables = [reindex_variable(variable, axes) for variable in variables]

    def unite_field(models: Sequence[Any], name: str) -> dict[str, Any]:
        return {key: value for model in models for key, value in getattr(model, name).items()}

    definitions = [variable.get_definition() for variable in variables]
    definition = definitions[-1].model_copy(
        update={
            name: unite_field(definitions, name) for name in ("regions", "statistics", "systems", "sources")
        }
    )
    changes = {name: unite_field(variables, name) for name in ("regions", "statistics")}
    maps = next((variable.maps for variable in reversed(variables) if variable.maps), None)
    return remove_cases(united).model_copy(update=changes | {"definition": definition, "maps": maps})


def unite_heads(manifests: Sequence[Manifest]) -> Manifest:
    """Return the head that reports the variables, systems, regions and metrics of all `manifests`."""
    manifests = sorted(manifests, key=lambda manifest: manifest.started)
    by_key: dict[str, dict[str, StoredVariable]] = {}
    for manifest in manifests:
        for variable in manifest.variables:
            # Most appends repeat a definition. Only its newest occurrence is needed.
            distinct = by_key.setdefault(variable.key, {})
            definition = variable.model_dump_json(include={"definition", "grid", "leads", "levels", "maps"})
            distinct.pop(definition, None)
            distinct[definition] = variable
    config = unite_recipes([manifest.recipe for manifest in manifests])
    recipe, variables = make_recipe(config, Path.cwd()), []
    for distinct in by_key.values():
        variable = _unite_definitions([remove_cases(item) for item in distinct.values()])
        skipped = {note.fields["metric"] for note in variable.notes}
        missing = dict.fromkeys(
            spec.metric.name
            for spec in recipe.list_metric_specs(variable.name)
            if spec.statistic.resolve_stored(variable.statistics).key not in variable.statistics
        )
        notes = [
            METRIC_NOT_STORED.make_diagnostic(variable.name, metric=name, reason="no sums of it are stored")
            for name in missing
            if name not in skipped
        ]
        variables.append(variable.model_copy(update={"notes": [*variable.notes, *notes]}))
    return Manifest(
        recipe=config, variables=variables, plan="", shards=1, total_bytes=0, started=manifests[-1].started
    )


def find_later_head(run: IndexEntry | None, files: list[EntryFile]) -> Manifest | None:
    """Return the head if a merge, prune or append has changed it since `run`, and otherwise None."""
    later = [file for file in files if file.kind != "run" and (not run or file.time > run.manifest.started)]
    if not later:
        return None
    head_indices = [index for index, file in enumerate(later) if file.kind == "head"]
    manifests = [file.read(fingerprints=False).manifest for file in later[max(head_indices, default=0) :]]
    return unite_heads([run.manifest, *manifests] if run and not head_indices else manifests)


def write_head(sums_directory: Path, head: Manifest, time: int, files: list[EntryFile]) -> None:
    """Make `head` the store's head, and remove the earlier heads among `files`."""
    variables = [remove_cases(variable) for variable in head.variables]
    manifest = Manifest(
        recipe=head.recipe, variables=variables, plan="", shards=1, total_bytes=0, started=time
    )
    IndexEntry("head", manifest, {}, {}).write(sums_directory)
    for file in files:
        if file.kind == "head":
            file.path.unlink(missing_ok=True)
