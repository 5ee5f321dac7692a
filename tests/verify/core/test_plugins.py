import math

import pytest

from verify import InputError
from verify.core import plugins


def test_a_module_is_imported(tmp_path):
    assert plugins.load_reference(plugins.resolve_reference("math:sqrt", tmp_path)) is math.sqrt


@pytest.mark.parametrize("reference", ["mine.py:answer", "mine:answer"])
def test_edited_file_is_reloaded_and_no_bytecode_is_written(tmp_path, reference):
    for answer in (1, 2):
        (tmp_path / "mine.py").write_text(f"answer = {answer}")
        assert plugins.load_reference(plugins.resolve_reference(reference, tmp_path)) == answer
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("answer = 1", "mine.py:anser", 'Did you mean "answer"'),
        ("answer = (", "mine.py:answer", "mine.py cannot be loaded .SyntaxError"),
        ("", "other.py:answer", "other.py: no such file"),
    ],
)
def test_errors_name_the_file(tmp_path, source, reference, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        plugins.load_reference(plugins.resolve_reference(reference, tmp_path))
