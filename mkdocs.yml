site_name: ppl-nbe
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - tables.md
  - mixtures.md
  - pyro.md
  - networks.md
  - network-files.md
  - engines.md
  - diagnostics.md
  - comparisons.md
  - studies.md
  - command-line.md
  - notebooks.md
  - formats.md
  - results.md
  - performance.md
  - architecture.md
  - api.md
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., baselines, experiments]
          options:
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_options:
              warnings: false
