"""Write the pictures and tables of the report's sections to figures/ and tables/."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace

from scorecards.sections import Picture, Section, Table
from verify.core.credentials import redact_credentials
from verify.core.output_directory import MONITOR_FILES, OutputDirectory
from verify.recipe.figures import FiguresConfig
from verify.reporting.csv_files import write_csv

MAX_STEM_LENGTH = 80


def save_sections(
    sections: Iterable[Section], output_directory: OutputDirectory, config: FiguresConfig
) -> list[Section]:
    """Write the files of `sections`, and remove those of earlier runs.

    The returned sections have bytes for each picture, file paths as names, and no credentials.
    """
    written_paths = set(MONITOR_FILES)

    def allocate_path(subdirectory: str, name: str, suffix: str) -> str:
        # Names are in lower case, because some file systems are case-insensitive.
        stem = re.sub(r"[^a-z0-9_.]+", "-", redact_credentials(name).lower())[:MAX_STEM_LENGTH].strip("-.")
        stems = itertools.chain([stem or "unnamed"], (f"{stem or 'unnamed'}-{n}" for n in itertools.count(2)))
        path = next(
            path for stem in stems if (path := f"{subdirectory}/{stem}.{suffix}") not in written_paths
        )
        written_paths.add(path)
        return path

    def save_picture(picture: Picture) -> Picture:
        name, content = allocate_path("figures", picture.name, picture.format), picture.content
        if isinstance(content, bytes):
            output_directory.write(name, content)
        else:
            from scorecards.figures import render_png, render_vector

            # The report embeds the figure at screen resolution, whatever the resolution of its file.
            figure, content = content, render_png(content)
            output_directory.write(name, render_png(figure, config.dpi) if config.dpi else content)
            for file_format in config.vector_formats:
                path = f"{name.removesuffix(picture.format)}{file_format}"
                output_directory.write(path, render_vector(figure, file_format, config.dpi))
                written_paths.add(path)
        if picture.data is not None:
            save_table(Table(picture.name, picture.caption, picture.data))
        return replace(
            picture, name=name, caption=redact_credentials(picture.caption), content=content, data=None
        )

    def save_table(table: Table) -> Table:
        name = allocate_path("tables", table.name, "csv")
        rows = table.rows.copy()
        for column in rows.select_dtypes(["object", "string"]):
            urls = (text for text in rows[column].dropna().unique() if "://" in str(text))
            rows[column] = rows[column].replace({text: redact_credentials(str(text)) for text in urls})
        with output_directory.open_for_writing(name) as file:
            write_csv(rows, file)
        return Table(name, redact_credentials(table.caption), rows, table.links)

    saved_sections = [
        replace(
            section,
            sentences=[redact_credentials(sentence) for sentence in section.sentences],
            pictures=[save_picture(picture) for picture in section.pictures],
            tables=[save_table(table) for table in section.tables],
        )
        for section in sections
    ]
    for pattern in ("figures/*", "tables/*"):
        output_directory.remove_stale_files(pattern, written_paths)
    return saved_sections
