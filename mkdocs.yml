site_name: vvtorch
strict: true
validation: {anchors: warn, omitted_files: warn}
exclude_docs: "*.py*"
nav:
  - index.md
  - getting-started.md
  - networks.md
  - migrating.md
  - how-it-works.md
  - thresholds.md
  - glossary.md
  - ops.md
  - gallery.md
  - model-card.md
  - benchmarks.md
  - experiments.md
  - training.md
  - beymer-poggio-1995.md
  - duvdevani-bar-1998.md
  - architecture.md
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {docstring_style: google, docstring_options: {warnings: false}, show_root_heading: true, show_source: false, separate_signature: false}
