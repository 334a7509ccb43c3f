# The documentation site. `make docs` builds it with Zensical, which reads MkDocs' settings.
site_name: streamart
site_description: Classifiers for drifting streams, with no tuning or scaling
site_dir: site
use_directory_urls: false # so that the built pages also open from file:// URLs

theme:
  font: false # no requests to a font service
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections

nav:
  - Start here: index.md
  - Guides:
      - Fraud with late labels: guides/rare-class.md
      - A fleet of sensors: guides/sensor-fleet.md
      - A drift study: guides/drift-study.md
  - Reference:
      - Using a model:
          - reference/input.md
          - reference/late-labels.md
          - reference/insight.md
          - reference/saving.md
          - reference/compile.md
      - The models:
          - reference/stream-artmap.md
          - reference/artmap.md
          - reference/sv-fuzzy.md
          - reference/artlib.md
      - Experiments:
          - reference/evaluate.md
          - reference/files.md
          - reference/drift.md
      - Live streams:
          - reference/live.md
          - reference/service.md
          - reference/brokers.md
          - reference/spark.md
      - Python API:
          - api/models.md
          - api/artmap.md
          - api/sv-fuzzy.md
          - api/wrappers.md
          - api/drift.md
          - api/files.md
  - Benchmarks: benchmarks.md
  - Internals:
      - internals/architecture.md
      - internals/stream-artmap.md
      - internals/artmap.md
      - internals/sv-fuzzy.md
      - internals/formats.md
      - internals/new-expert.md
      - internals/new-node.md
  - Changelog: changelog.md

markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
