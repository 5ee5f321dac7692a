import pytest
from builders import run_cli, save_archive


@pytest.mark.parametrize(
    ("options", "expected_levels"), [([], set()), (["--verbose"], {"INFO"}), (["-vv"], {"INFO", "DEBUG"})]
)
def test_verbosity_selects_the_log_levels_of_one_command(tmp_path, capsys, options, expected_levels):
    command = ["run", save_archive(tmp_path), "--out", tmp_path / "out", "--shard", "1/1"]
    assert run_cli(*command, *options) == 0
    output = capsys.readouterr()
    assert {
        level for level in ("INFO", "DEBUG") if f" {level} verify.engine." in output.err
    } == expected_levels
    assert "verify.engine" not in output.out
    assert run_cli(*command) == 0
    assert "verify.engine" not in capsys.readouterr().err
