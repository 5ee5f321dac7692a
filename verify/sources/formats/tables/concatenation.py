"""Concatenation of small text tables with identical headers, to avoid the parser's start-up cost per file."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from verify.core.errors import InputError
from verify.core.text_tables import READ_ERRORS, open_text
from verify.sources.formats.tables.table_files import BATCH_CELLS, TableFile, translate_read_errors

# The concatenated text fits in one batch, so that either all of its rows are added or none.
MAX_FILE_CHARACTERS, MAX_TOTAL_CHARACTERS = BATCH_CELLS // 48, BATCH_CELLS // 2


def add_concatenated_files(
    table_file: TableFile, add_file: Callable[[TableFile], None], queue: deque[str], separate_paths: set[str]
) -> None:
    """Call `add_file` on `table_file`, concatenated with the next compatible files in `queue`.

    On an error, the appended files return to `queue` and are added to `separate_paths`. They are then read
    one by one, so that the error names the right file.
    """
    concatenated, appended_paths = (
        (table_file, []) if table_file.path in separate_paths else _concatenate_files(table_file, queue)
    )
    if appended_paths:
        with suppress(InputError), translate_read_errors(table_file.path):
            return add_file(concatenated)
        queue.extendleft(reversed(appended_paths))
        separate_paths.update(appended_paths)
    return add_file(table_file)


def _concatenate_files(table_file: TableFile, queue: deque[str]) -> tuple[TableFile, list[str]]:
    """Pop the next compatible files from `queue`, and return the concatenated table and their paths."""
    encoding = table_file.config.encoding
    text = _read_small_file(table_file.path, encoding) if table_file.separator and queue else None
    if text is None:
        return table_file, []
    header = "".join(line + "\n" for line in text.split("\n")[: table_file.first_line])
    texts, paths, character_count = [text], [], len(text)
    while queue and character_count < MAX_TOTAL_CHARACTERS:
        text = _read_small_file(queue[0], encoding)
        if text is None or not text.startswith(header):
            break
        texts.append(text.removeprefix(header))
        paths.append(queue.popleft())
        character_count += len(text)
    return replace(
        table_file, concatenated_text="".join(text.removesuffix("\n") + "\n" for text in texts)
    ), paths


def _read_small_file(path: str, encoding: str) -> str | None:
    """Return the text, or None for a large or damaged file. Damage is reported when it is read alone."""
    with suppress(*READ_ERRORS), open_text(path, encoding) as file:
        text = file.read(MAX_FILE_CHARACTERS)
        # An unclosed quote would extend into the rows of the next file.
        return text if len(text) < MAX_FILE_CHARACTERS and text.count('"') % 2 == 0 else None
    return None
