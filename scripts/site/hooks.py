"""MkDocs' hooks. They add the README, the changelog and other files that lie outside docs/."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
_OUTSIDE = ("examples/**/*.py", "examples/**/*.yaml", "examples/**/*.toml", "benchmarks/**/*.md")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name in ("README.md", "CHANGELOG.md"):
        text = (ROOT / name).read_text().replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    for path in (path for pattern in _OUTSIDE for path in ROOT.glob(pattern)):
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"\]\(\.\./", "](", markdown)
