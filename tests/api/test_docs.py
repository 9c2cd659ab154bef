import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "python-api.md"


def test_the_examples_run_and_their_assertions_hold(capsys):
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec(compile("\n".join(examples), str(PAGE), "exec"), {})
    assert "BinnedROCAUC: 9" in capsys.readouterr().out
