"""What a new contributor relies on."""

import ast
import inspect
import re
from collections import Counter

import pytest
from helpers import ROOT

from adcast.core.names import words_of
from adcast.features.registry import feature_classes
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.training.options.settings import TrainingOptions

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


def test_an_options_name_has_one_owner():
    """Training takes its own options and the features' first, so a model would never get one of the same name."""
    of_features = [kind for kind in {kind.options_type for kind in feature_classes().values()} if kind]
    names = Counter(name for kind in of_features for name in inspect.get_annotations(kind))
    assert names
    assert [name for name, count in names.items() if count > 1] == []
    for model in MODEL_NAMES:
        assert model_class(model).options_type.model_fields.keys() & TrainingOptions.model_fields.keys() == set()


def test_a_name_is_split_into_words_in_any_style_and_script():
    assert words_of("IPAddress") == ["ip", "address"]
    assert words_of("Téléphone_2 用户id") == ["telephone", "用户", "id"]
