"""Any edit that can change a custom metric's values changes its digest, and nothing else does."""

import os
import subprocess
import sys

import numpy as np
import pytest
from builders import save_archive

import verify
from verify.core import plugins
from verify.core.code_hashing import hash_code

SOURCES = {
    "underscore attribute": "class C:\n _k = {k}\ndef f(): return C._k",
    "mangled attribute": "class C:\n __k = {k}\n def get(self): return self.__k\ndef f(): return C().get()",
    "underscore property": "class C:\n @property\n def _k(self): return {k}\ndef f(): return C()._k",
    "cached property": "import functools\nclass C:\n @functools.cached_property\n def k(self): return {k}\n"
    "def f(): return C().k",
    "slots": "class C:\n __slots__ = ('k',)\nc = C(); c.k = {k}\ndef f(): return c.k",
    "function attribute": "def f(): return f.k\nf.k = {k}",
    "dataclass": "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass C:\n _k: int = {k}\n"
    "c = C()\ndef f(): return c._k",
    "enum": "import enum\nclass C(enum.Enum):\n A = {k}\ndef f(): return C.A.value",
    "abstract base": "import abc\nclass C(abc.ABC):\n _k = {k}\nc = C()\ndef f(): return c._k",
    "repeated object": "a, b = [1], [2]\nitems = [a, b, [a, b][{k} - 1]]\ndef f(): return items[2]",
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_function_without_a_source_file_is_identified_by_its_values(source):
    def hash_source(value):
        namespace = {"__name__": "__main__"}
        exec(source.format(k=value), namespace)
        return hash_code(namespace["f"])

    assert hash_source(1) == hash_source(1) != hash_source(2)


@pytest.mark.parametrize(
    ("source", "edited_file"),
    [
        ("def f():\n import lab_outer\n return lab_outer.get()", "lab_package/inner.py"),
        ("def f():\n from lab_package import inner\n return inner.K", "lab_package/inner.py"),
        ("from lab_package import inner\ndef f(): return getattr(inner, 'K')", "lab_package/inner.py"),
        ("def f(): return globals()['K']\nK = 1", "metric.py"),
        ("from pathlib import Path\ndef f(): return Path(__file__).with_name('k.txt').read_text()", "k.txt"),
    ],
)
def test_the_digest_follows_imported_modules_and_named_files(tmp_path, monkeypatch, source, edited_file):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab_package").mkdir()
    files = {
        "lab_outer.py": "def get():\n from lab_package import inner\n return inner.K",
        "lab_package/__init__.py": "",
        "lab_package/inner.py": "K = 1",
        "k.txt": "K = 1",
        "metric.py": source,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def load_digest():
        try:
            return hash_code(plugins.load_reference(f"{tmp_path}/metric.py:f"))
        finally:
            for name in [name for name in sys.modules if name.startswith("lab_")]:
                del sys.modules[name]

    before = load_digest()
    assert load_digest() == before
    (tmp_path / edited_file).write_text(files[edited_file].replace("K = 1", "K = 22"))
    assert load_digest() != before


def test_the_digest_is_the_same_in_another_process(tmp_path):
    references = []
    for index, source in enumerate(SOURCES.values()):
        (tmp_path / f"metric{index}.py").write_text(source.format(k=1))
        references.append(f"{tmp_path}/metric{index}.py:f")
    script = (
        "import sys; from verify.core import plugins; from verify.core.code_hashing import hash_code; "
        "print(*(hash_code(plugins.load_reference(reference)) for reference in sys.argv[1:]))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, *references], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert output.split() == [hash_code(plugins.load_reference(reference)) for reference in references]


@pytest.mark.slow
def test_an_edited_underscore_class_attribute_changes_the_scores(tmp_path):
    source = (
        "import verify\nclass Settings:\n _scale = {}\n@verify.own_metric(better='lower')\n"
        "def scaled(forecast, truth): return Settings._scale * abs(forecast - truth)"
    )
    recipe, values = save_archive(tmp_path, "metrics: [mine.py:scaled]\n"), []
    for scale in (1, 3):
        (tmp_path / "mine.py").write_text(source.format(scale))
        values.append(verify.run(recipe, tmp_path / "out").scores["value"])
    np.testing.assert_allclose(values[1], 3 * values[0])
