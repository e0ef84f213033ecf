site_name: sparsegmrf
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - index.md
  - Fields: [guide.md, graph.md, saved-fields.md]
  - Spatial models: [models.md, domains.md, fitting.md, tables.md, plots.md]
  - networks.md
  - Solvers: [large-fields.md, solvers.md, belief-propagation.md, performance.md]
  - Other tools: [files.md, command-line.md, bridges.md, from-r-inla.md, from-scikit-sparse.md]
  - api.md
  - Development: [architecture.md, CONTRIBUTING.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 2
            inherited_members: false
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
