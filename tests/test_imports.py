"""Each package imports only from the layers below it, and no imports form a cycle."""

import ast
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("regions", "scorecards", "verify")
LAYERS = (
    "kernels",
    "core",
    "metrics",
    "recipe",
    "planning",
    "significance",
    "sources",
    "regridding",
    "pairing",
    "sampling",
    "store",
    "engine",
    "scoring",
    "exchange",
    "studies",
    "reporting",
    "publishing",
    "api",
    "monitoring",
    "evaluator",
    "cli",
)
FIELD_READING_LAYERS = {"sources", "regridding", "pairing", "sampling"}


def iter_imported_names(path):
    """Yield the dotted name of every import in a file, including those inside functions."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def find_imports(location, forbidden):
    """Return the imports of any `forbidden` package in the package or module at `location`."""
    paths = list((ROOT / location).rglob("*.py")) or [ROOT / f"{location}.py"]
    prefixes = tuple(f"{package}." for package in forbidden)
    return [
        f"{path.relative_to(ROOT)}: {name}"
        for path in paths
        for name in iter_imported_names(path)
        if f"{name}.".startswith(prefixes)
    ]


def build_import_graph(root):
    """Return the modules that each module imports. A module is the tuple of its path's parts."""
    paths = [path for package in PACKAGES for path in (root / package).rglob("*.py")]
    modules = {tuple(path.relative_to(root).with_suffix("").parts): path for path in paths}

    def resolve_module(name):
        parts = tuple(name.split("."))
        candidates = (parts, (*parts, "__init__"), parts[:-1], (*parts[:-1], "__init__"))
        return next((module for module in candidates if module in modules), None)

    return {
        module: set(map(resolve_module, iter_imported_names(path))) - {None}
        for module, path in modules.items()
    }


def find_cycle(graph, depth):
    """Return a cycle among the packages and modules at `depth`, or None."""
    merged = defaultdict(set)
    for module, dependencies in graph.items():
        merged[module[:depth]] |= {dependency[:depth] for dependency in dependencies} - {module[:depth]}
    try:
        TopologicalSorter(merged).prepare()
    except CycleError as error:
        return " ← ".join(map("/".join, error.args[1]))
    return None


def test_every_module_belongs_to_a_layer():
    names = {path.relative_to(ROOT / "verify").parts[0] for path in (ROOT / "verify").rglob("*.py")}
    assert {name.removesuffix(".py") for name in names} == {*LAYERS, "__init__", "__main__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_no_higher_layer(layer):
    higher_layers = LAYERS[LAYERS.index(layer) + 1 :]
    assert find_imports(f"verify/{layer}", [f"verify.{name}" for name in higher_layers]) == []


@pytest.mark.parametrize("layer", LAYERS[LAYERS.index("engine") + 1 :])
def test_no_layer_above_the_engine_opens_a_source(layer):
    forbidden = [f"verify.{name}" for name in FIELD_READING_LAYERS]
    # The entry points start the engine. All other layers work from the store alone.
    if layer not in ("api", "evaluator", "cli"):
        forbidden.append("verify.engine")
    assert find_imports(f"verify/{layer}", forbidden) == []


def test_the_store_is_independent_of_the_inputs():
    assert find_imports("verify/store", [f"verify.{name}" for name in FIELD_READING_LAYERS]) == []


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer not in ("reporting", "publishing")])
def test_only_reporting_imports_scorecards(layer):
    assert find_imports(f"verify/{layer}", ["scorecards"]) == []


@pytest.mark.parametrize(
    ("location", "forbidden"),
    [
        ("regions", ["verify", "scorecards"]),
        ("scorecards", ["verify"]),
        ("verify/kernels", ["xarray", "pandas", "regions"]),
    ],
)
def test_independent_packages_stay_independent(location, forbidden):
    assert find_imports(location, forbidden) == []


def test_allowed_imports_are_detected():
    assert find_imports("verify/engine", ["verify.store"])
    assert find_imports("verify/api", ["verify.engine"])


def test_no_imports_form_a_cycle():
    graph = build_import_graph(ROOT)
    assert ("verify", "engine", "runner") in graph["verify", "api"]
    assert [cycle for depth in range(1, 6) if (cycle := find_cycle(graph, depth))] == []


def test_a_cycle_of_packages_is_detected_inside_a_function(tmp_path):
    texts = {"a/one": "from verify.b import two", "b/two": "", "b/three": "def f():\n    import verify.a.one"}
    for name, text in texts.items():
        (tmp_path / "verify" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "verify" / f"{name}.py").write_text(text)
    graph = build_import_graph(tmp_path)
    assert "verify/a ← verify/b" in find_cycle(graph, 2)
    assert find_cycle(graph, 3) is None


def test_class_names_are_unique():
    counts = Counter(
        node.name
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []
