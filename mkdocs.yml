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
not_in_nav: /benchmarks/
nav:
  - Start:
      - Overview: README.md
      - tutorial.md
      - glossary.md
  - Comparing methods:
      - leaderboard.md
      - results.md
      - entering.md
      - protocol.md
      - metrics.md
      - benchmarks.md
  - Methods:
      - plugins.md
      - lightning.md
      - strategies.md
      - corrections.md
      - faruli.md
      - multitask.md
      - targets.md
  - Experiments:
      - running.md
      - scaling.md
      - logging.md
  - Your own data:
      - own-data.md
      - images-and-text.md
      - reading.md
      - deploying.md
      - using-a-model.md
      - auditing.md
      - scikit-learn.md
  - Reference:
      - api.md
      - speed.md
      - architecture.md
      - contributing.md
      - CHANGELOG.md
