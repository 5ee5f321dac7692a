"""The `wxverify check` command."""

from verify.cli.run import RecipePath
from verify.cli.verbosity import VerboseOption


def check(recipe: RecipePath, verbose: VerboseOption = 0) -> None:
    """List the contents of the sources, the planned conversions and exclusions, and the bytes to read."""
    from verify.engine.preview import build_preview
    from verify.recipe.loading import load_recipe

    preview = build_preview(load_recipe(recipe))
    print(preview, flush=True)
    if preview.error:
        raise preview.error
