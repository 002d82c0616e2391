import re

from support import ROOT

LIBRARY = sorted((ROOT / "lifelong_fair").rglob("*.py"))


def test_nothing_compares_a_label_kind_with_its_name():
    asking = re.compile(
        r"""(==|!=| in) +[(\[{]?["'](binary|numeric)|(binary|numeric)["'] +(==|in) """
    )
    assert [path.name for path in LIBRARY if asking.search(path.read_text())] == []


def test_the_product_patches_nothing():
    sources = [*LIBRARY, *(ROOT / "strategies").rglob("*.py"), *(ROOT / "studies").rglob("*.py")]
    assert [path.name for path in sources if "unittest" in path.read_text()] == []
