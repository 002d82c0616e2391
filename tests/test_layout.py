import ast
import re

import lifelong_fair as lf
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


def test_the_built_ins_use_only_what_a_plug_in_may():
    ours = [owner for owner in lf.Strategy.__mro__ if owner.__module__.startswith("lifelong_fair")]
    members = {name for one in ours for name in (*vars(one), *vars(one).get("__annotations__", ()))}
    private = {name for name in members if re.match("_[a-z]", name)}
    used = set()
    for path in (ROOT / "strategies").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level < len(path.relative_to(ROOT).parts), path
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}:" if isinstance(node, ast.ImportFrom) else ""
                used |= {start + alias.name for alias in node.names}
            elif isinstance(node, ast.Attribute | ast.FunctionDef):
                used.add(node.attr if isinstance(node, ast.Attribute) else node.name)
    imported = {name for name in used if name.startswith("lifelong_fair")}
    assert imported <= {f"lifelong_fair:{name}" for name in lf.__all__}
    assert used & private == set()
