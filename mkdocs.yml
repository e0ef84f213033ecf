site_name: sparsegmrf
strict: true
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [style.css]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Start here: index.md
  - Tutorials:
      - tutorials/first-field.md
      - tutorials/sensors.md
      - tutorials/pose-graph.md
      - tutorials/disease-map.md
      - tutorials/kriging.md
      - tutorials/abundance-index.md
      - tutorials/own-model.md
      - tutorials/coast.md
      - tutorials/globe.md
      - tutorials/cloudy-scene.md
      - tutorials/bayesian-network.md
      - tutorials/learning-a-network.md
      - tutorials/markov-graph.md
      - tutorials/gallery.md
  - Fields: [guide.md, vector-nodes.md, graph.md]
  - Models and places: [models.md, domains.md, spatial-fields.md, rasters.md]
  - Fitting: [fitting.md, formulas.md, families.md, posterior.md, predicting.md, comparing.md, from-r.md]
  - Networks: [networks.md, learning.md]
  - Solvers: [solvers.md, large-fields.md, compiling.md, performance.md]
  - Other tools: [plots.md, files.md, formats.md, command-line.md, bridges.md, extending.md]
  - Reference:
      - reference/index.md
      - reference/sparsegmrf.md
      - reference/models.md
      - reference/inference.md
      - reference/networks.md
      - reference/learning.md
      - reference/raster.md
      - reference/solvers.md
      - reference/graph.md
      - reference/io.md
      - reference/plot.md
      - reference/bridges.md
  - Development: [architecture.md, CONTRIBUTING.md]
markdown_extensions:
  - pymdownx.highlight: {noclasses: true, pygments_lang_class: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [griffe_inherited_docstrings]
            filters: public
            heading_level: 2
            inherited_members: true
            line_length: 100
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_object_full_path: true
            show_root_toc_entry: false
            show_source: false
