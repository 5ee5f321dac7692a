"""MkDocs hooks that add the README, the changelog and the ready recipes to the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    sources = {"index.md": "README.md", "CHANGELOG.md": "CHANGELOG.md", "LICENSE": "LICENSE"}
    for path in (ROOT / "recipes").rglob("*"):
        if path.suffix in (".yaml", ".json", ".py"):
            sources[path.relative_to(ROOT).as_posix()] = path
    for site_path, source_path in sources.items():
        files.append(File.generated(config, site_path, abs_src_path=str(ROOT / source_path)))
    return files


def on_page_markdown(markdown, page, **_):
    """Convert links that are relative to the repository into links that are relative to the site."""
    if page.file.src_uri in ("index.md", "CHANGELOG.md"):
        return markdown.replace("](docs/", "](")
    return re.sub(r"\]\(\.\./((?:\.\./)?(?:recipes/|CHANGELOG\.md))", r"](\1", markdown)
