# Zensical reads this file. `make docs` first gathers the pages in docs_dir.
site_name: bnode_stan
site_description: Bayesian neural ODEs for epidemic forecasting, in Python on Stan
strict: true
use_directory_urls: false
docs_dir: out/manual

validation:
  links:
    not_found: warn
    anchors: warn

theme:
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]

markdown_extensions:
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            extensions: [docs/docstrings.py]
            inherited_members: true
            merge_init_into_class: true
            show_signature_annotations: true
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            show_if_no_docstring: true
            separate_signature: true
            filters: ["!^_", "!^model_config$"]

# Paths are from the root of the repository. The studies are reached from analyses/README.md.
nav:
  - Home: README.md
  - Where to start: docs/index.md
  - Choosing a tool: docs/choosing.md
  - Forecasting:
      - docs/first-forecast.md
      - docs/this-week.md
      - docs/forecaster.md
      - docs/reading.md
      - docs/convergence.md
      - docs/hubs.md
      - docs/scoring.md
  - Modelling:
      - docs/own-model.md
      - docs/models.md
      - docs/groups.md
      - docs/fitting.md
      - docs/samplers.md
  - Without the package:
      - docs/forecaster-in-r.md
      - docs/stan.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/python.md
      - docs/glossary.md
      - docs/limits.md
      - docs/maths.md
      - examples/README.md
  - Evidence:
      - analyses/README.md
      - docs/performance.md
  - Development:
      - docs/architecture.md
      - CHANGELOG.md
