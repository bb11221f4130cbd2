"""The checkout itself: docs that come from code, and the include order."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_settings_page_has_the_declared_table(weft):
    table = weft.run("--help-markdown").stdout
    assert table in (ROOT / "docs/settings.md").read_text(), "paste in `./run --help-markdown`"


def test_help_lists_only_the_commands_own_settings(weft):
    text = weft.run("generate", "--help").stdout
    assert "--top_p" in text
    assert "--learning_rate" not in text
    assert "The nearest is train" in weft.refusal("trian")


def test_an_include_against_the_order_is_found(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("weft_folder(base)\nweft_folder(cli)\n")
    for folder, header in [("base", "weft/cli/cli.h"), ("cli", "weft/base/log.h")]:
        (tmp_path / "src/weft" / folder).mkdir(parents=True)
        (tmp_path / "src/weft" / folder / "a.cpp").write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts/check_includes.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["src/weft/base/a.cpp"]
