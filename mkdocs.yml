site_name: lifelong_fair
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
hooks: [scripts/site/hooks.py]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # As GitHub makes anchors, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
extra:
  homepage: index.html
extra_css: [tables.css]
not_in_nav: /benchmarks/
nav:
  - The boards: index.html
  - Learn:
      - Overview: README.md
      - tutorial.md
  - Do:
      - plugins.md
      - running.md
      - own-data.md
      - leaderboard.md
      - deploying.md
      - using-a-model.md
  - Understand:
      - metrics.md
      - benchmarks.md
      - strategies.md
      - papers.md
      - results.md
  - Look up:
      - glossary.md
      - api.md
      - architecture.md
      - contributing.md
      - CHANGELOG.md
