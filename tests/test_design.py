"""What a new contributor relies on."""

import ast
import re
from collections import Counter

import pytest
from helpers import ROOT

SOURCE = ROOT / "src" / "adcast"


@pytest.mark.parametrize("page", ["docs/architecture.md", "docs/glossary.md", "CONTRIBUTING.md"])
def test_the_paths_that_a_page_names_exist(page):
    paths = re.findall(r"`([\w/]+/(?:\w+\.(?:py|toml))?)`", (ROOT / page).read_text())
    examples = {"src/adcast/features/logarithms.py", "src/adcast/models/neural/networks/nfm.py"}
    assert paths
    assert {path for path in paths if not (SOURCE / path).exists() and not (ROOT / path).exists()} <= examples


def test_a_classs_name_has_one_meaning():
    classes = (node for path in SOURCE.rglob("*.py") for node in ast.parse(path.read_text()).body)
    names = Counter(node.name for node in classes if isinstance(node, ast.ClassDef) and not node.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []
