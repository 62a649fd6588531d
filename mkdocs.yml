site_name: javelina
site_description: Compiled, GIL-free, multi-core kernels for classical machine learning
use_directory_urls: false # so that site/ can be read from disk

theme:
  name: readthedocs
  navigation_depth: 2
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      use_pygments: false # the theme highlights code itself

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [kernels]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - Install: install.md
      - Tutorial: tutorial.md
      - Choosing an estimator: choosing.md
      - From scikit-learn and MULAN: migrating.md
      - Performance: performance.md
      - Replications: replications.md
  - Models:
      - Multi-label learning: multilabel.md
      - Chains and label powersets: ensembles.md
      - Label trees: label-tree.md
      - Calibrated label ranking: label-ranking.md
      - Multi-label evaluation: evaluation.md
      - Naive Bayes: naive-bayes.md
      - Linear SVM and logistic regression: linear.md
      - Linear regression: regression.md
      - SGD and Pegasos: sgd.md
      - Relevance vector machines: rvm.md
      - Topic models: topics.md
      - Nearest neighbours: neighbors.md
  - Use:
      - Input: input.md
      - Files: files.md
      - Plots: plots.md
      - Threads: threads.md
      - Storing and serving: serving.md
      - Clusters: clusters.md
      - Spark: spark.md
  - Build on it:
      - Embedding: embedding.md
      - Architecture: architecture.md
      - Inside naive Bayes and input: internals/bayes.md
      - Inside the exact linear solvers: internals/linear.md
      - Inside the multi-label models: internals/multilabel.md
      - Inside the neighbour search: internals/neighbors.md
      - Inside the relevance vector machines: internals/rvm.md
      - Inside SGD and Pegasos: internals/sgd.md
      - Inside the cluster fits: internals/clusters.md
      - Inside PLSA: internals/topics.md
      - Inside the file readers: internals/files.md
  - API reference:
      - javelina: api/index.md
      - javelina.multilabel: api/multilabel.md
      - javelina.bayes: api/bayes.md
      - javelina.linear: api/linear.md
      - javelina.rvm: api/rvm.md
      - javelina.topics: api/topics.md
      - javelina.neighbors: api/neighbors.md
      - javelina.io: api/io.md
      - javelina.plot: api/plot.md
      - javelina.ops: api/ops.md
      - javelina.mpi: api/mpi.md
      - javelina.spark: api/spark.md
