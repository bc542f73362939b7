import subprocess
import sys
from pathlib import Path


def test_imports_point_down():
    # In a process of its own, as the linter switches off every other logger.
    script = "from importlinter.cli import lint_imports; exit(lint_imports(no_cache=True))"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], check=True)
