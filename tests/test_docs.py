"""The Python in the README and the docs runs, each page's blocks in order."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, hopper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hopper.save("ada.jpg")
    hopper.rotate(10).save("door.jpg")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {"__name__": "page"})
