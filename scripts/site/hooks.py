"""MkDocs' hooks. They add the boards and the files that lie outside docs/, and shed weight."""

import io
import logging
import re
import shutil
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from PIL import Image

from scripts.site.boards import boards_page

ROOT = Path(__file__).parents[2]
MOST_BYTES = 3_000_000
_OUTSIDE = ("examples/**/*.py", "examples/**/*.yaml", "examples/**/*.toml", "benchmarks/**/*.md")
_log = logging.getLogger("mkdocs.hooks")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, address in {"README.md": "overview.html", "CHANGELOG.md": "CHANGELOG.html"}.items():
        text = (ROOT / name).read_text().replace("](docs/", "](")
        files.append(file := File.generated(config, name, content=text))
        file.dest_uri = address
    files.append(File.generated(config, "index.html", content=boards_page()))
    for path in (path for pattern in _OUTSIDE for path in ROOT.glob(pattern)):
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"\]\(\.\./", "](", markdown)


def on_post_build(config: MkDocsConfig) -> None:
    site = Path(config.site_dir)
    # The theme's source maps, and its search in other languages than English.
    shutil.rmtree(site / "assets/javascripts/lunr")
    for path in site.rglob("*.map"):
        path.unlink()
    for path in site.glob("*.png"):
        path.write_bytes(_in_few_colours(path))
    weight = sum(path.stat().st_size for path in site.rglob("*") if path.is_file())
    _log.info("The site weighs %.2f MB.", weight / 1e6)
    if weight > MOST_BYTES:
        _log.warning(
            "The site weighs %s bytes, and may weigh %s.", f"{weight:,}", f"{MOST_BYTES:,}"
        )


def _in_few_colours(path: Path) -> bytes:
    with Image.open(path) as picture:
        picture.convert("RGB").quantize(dither=Image.Dither.NONE).save(file := io.BytesIO(), "png")
    return file.getvalue()
