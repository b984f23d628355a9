site_name: spacy-ctxemb
strict: true

# The hook lays the site out like the repository, so the paths below start at its root.
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, spacy_ctxemb]
nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - Guides:
      - Data: docs/data.md
      - Training: docs/training.md
      - Classes and intents: docs/classifying.md
      - The other tasks: docs/tasks.md
      - Labels: docs/labels.md
      - Speed and deployment: docs/deploying.md
      - Embeddings: docs/embeddings.md
      - GPUs and machines: docs/gpu.md
      - Workflows: project/README.md
  - Look up:
      - Results: docs/results.md
      - Reference: docs/reference.md
      - The bundled model: spacy_ctxemb/pretrained/en-small/README.md
      - Changelog: CHANGELOG.md
  - Develop:
      - Architecture: docs/architecture.md
      - Benchmarks: benchmarks/README.md
      - Contributing: CONTRIBUTING.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # The source is read and not imported, so the site builds without torch.
            allow_inspection: false
            docstring_style: null
            extensions: ["docs/hooks.py:ArgumentLists"]
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
