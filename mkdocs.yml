site_name: spacy-ctxemb
strict: true

# The hook lays the site out like the repository, so the paths below start at its root.
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, spacy_ctxemb]
nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - How it works: docs/how-it-works.md
  - Train:
      - Training: docs/training.md
      - Classifying: docs/classifying.md
      - Data: docs/data.md
      - Labels: docs/labels.md
      - Distilling: docs/distilling.md
      - spaCy's own tools: docs/spacy-tools.md
  - Other tasks:
      - Intents and slots: docs/intents.md
      - Pairs of texts: docs/pairs.md
      - Questions: docs/questions.md
      - Coreference: docs/coreference.md
      - Nested spans: docs/nested-spans.md
  - Pretrained models:
      - Flair, Stanza and AllenNLP: docs/migrating.md
      - Language models: docs/language-models.md
      - Word vectors: docs/vectors.md
      - The bundled model: spacy_ctxemb/pretrained/en-small/README.md
  - Deploy:
      - Deploying: docs/deploying.md
      - GPUs and machines: docs/gpu.md
      - Limits: docs/limits.md
  - Measurements:
      - Accuracy: docs/accuracy.md
      - Speed: docs/speed.md
      - Workflows: project/README.md
  - Look up:
      - Reference: docs/reference.md
      - Python API: docs/api.md
      - Changelog: CHANGELOG.md
  - Develop:
      - Extending: docs/extending.md
      - Architecture: docs/architecture.md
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
