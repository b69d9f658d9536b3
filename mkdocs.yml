site_name: entroscale
theme:
  name: material
  font: false

nav:
  - index.md
  - Affinities:
      - preparation.md
      - graph.md
      - search.md
      - solvers.md
      - maps.md
      - umap.md
      - map-quality.md
      - report.md
      - inference.md
      - clusters.md
      - labels.md
      - outliers.md
      - libraries.md
  - normalization.md
  - local-normalization.md
  - t-model.md
  - Files and commands:
      - command-line.md
      - files.md
  - Scale and GPUs:
      - distributed.md
      - torch.md
  - Mathematics:
      - math-affinities.md
      - math-normalization.md
  - performance.md
  - architecture.md
  - api.md

validation:
  anchors: warn
  omitted_files: warn

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_", "!^(to|from)_state$"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
