site_name: entroscale
theme:
  name: material
  font: false

nav:
  - Overview: index.md
  - Get started:
      - examples/table.md
      - examples/cells.md
      - examples/sentences.md
      - Switching from other libraries: switching.md
  - Your data:
      - command-line.md
      - files.md
      - preparation.md
  - Clusters, outliers and labels:
      - clusters.md
      - outliers.md
      - labels.md
  - Maps:
      - maps.md
      - umap.md
      - map-quality.md
      - report.md
  - The neighbour graph:
      - graph.md
      - inference.md
      - libraries.md
      - search.md
      - solvers.md
  - Heavy tails and normalization:
      - t-model.md
      - normalization.md
      - local-normalization.md
  - Speed and scale:
      - performance.md
      - distributed.md
      - torch.md
  - Reference:
      - api.md
      - math-affinities.md
      - math-normalization.md
      - architecture.md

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
