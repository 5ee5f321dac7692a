"""The documentation's examples, links and generated files are consistent with the code."""

import re
import runpy
from pathlib import Path

import jsonschema
import pytest
import yaml

from verify.recipe.loading import RecipeLoader, make_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def iter_example_recipes():
    for page in PAGES:
        for number, text in enumerate(find_code_blocks(page, "yaml"), start=1):
            yield pytest.param(text, id=f"{page.name}-{number}")
    for recipe in sorted((ROOT / "recipes").glob("*.yaml")):
        yield pytest.param(recipe.read_text("utf-8"), id=recipe.name)


def fill_required_keys(config):
    """Return a recipe excerpt with the keys that every recipe requires."""
    truth = {} if "truths" in config else {"truth": "truth.nc"}
    systems = {
        "forecasts": {name: f"{name}.nc" for name in ("model", "new", "old", "hres")},
        "baseline": "persistence",
    }
    return truth | systems | {"metrics": ["rmse", "acc", "crps", {"csi": {"thresholds": [4, 8]}}]} | config


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft202012Validator(GENERATOR["build_recipe_schema"]())


def test_generated_files_are_current():
    for path, text in GENERATOR["generate_files"]().items():
        assert path.read_text("utf-8") == text, "run python docs/generate.py"


@pytest.mark.slow
@pytest.mark.parametrize("text", list(iter_example_recipes()))
def test_every_example_is_a_valid_recipe(text, schema, tmp_path):
    for page in PAGES:
        for code in find_code_blocks(page, "python"):
            if name := re.match(r"# (\w+\.py)\n", code):
                (tmp_path / name[1]).write_text(code, "utf-8")
    assert make_recipe(fill_required_keys(yaml.load(text, RecipeLoader)), tmp_path).forecasts
    schema.validate(fill_required_keys(yaml.safe_load(re.sub(r"\b(\d{4}-\d\d)-(\d\d)\b", r"\1/\2", text))))


@pytest.mark.parametrize(
    "config", [{"metrcs": []}, {"metrics": [{"csi": {"threshold": 1}}]}, {"truth": {"pth": "a"}}]
)
def test_the_schema_catches_typos(config, schema):
    assert not schema.is_valid(fill_required_keys(config))


def test_every_key_is_in_the_reference(schema):
    page = (ROOT / "docs/reference/recipe.md").read_text("utf-8")
    assert [key for key in schema.schema["properties"] if f"`{key}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("recipe", sorted((ROOT / "recipes").glob("*.yaml")), ids=lambda path: path.name)
def test_every_ready_recipe_describes_its_inputs(recipe):
    assert "\n# Inputs: " in recipe.read_text("utf-8")


def test_manual_paths_in_code_and_recipes_exist():
    directories = ("verify", "scorecards", "regions", "benchmarks", "recipes", "tests")
    files = (
        path for name in directories for path in (ROOT / name).rglob("*") if path.suffix in (".py", ".yaml")
    )
    cited_pages = {
        page for path in files for page in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))
    }
    assert cited_pages
    assert [page for page in cited_pages if not (ROOT / page).exists()] == []
