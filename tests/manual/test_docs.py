import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / name for name in ("README.md", "CONTRIBUTING.md", "studies/README.md")]
PAGES += sorted(ROOT.glob("docs/*/*.md"))
SNIPPETS = [
    snippet
    for page in PAGES
    for snippet in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]
CONNECTING = [snippet for snippet in SNIPPETS if "parl.connect(" in snippet]
PLAIN = [snippet for snippet in SNIPPETS if snippet not in CONNECTING]


@pytest.mark.parametrize("snippet", PLAIN, ids=range(len(PLAIN)))
def test_python_snippets_pass_their_own_assertions(snippet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "assert " in snippet
    exec(snippet, {})


@pytest.mark.parametrize("snippet", CONNECTING, ids=range(len(CONNECTING)))
def test_snippets_that_start_a_cluster_pass_as_programs(snippet, xparl, tmp_path):
    """Not in this process, where Ray would keep the first token that it read."""
    assert "assert " in snippet
    (tmp_path / "program.py").write_text(snippet, encoding="utf-8")
    done = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [title.lower().replace(" ", "-") for title in headings]
