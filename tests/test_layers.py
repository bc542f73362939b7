from pathlib import Path

from importlinter.cli import lint_imports


def test_imports_point_down():
    settings = Path(__file__).parents[1] / "pyproject.toml"
    assert lint_imports(str(settings), no_cache=True) == 0
