site_name: keyrng
site_description: Fast, accurate functional random numbers for JAX
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [tools/site_pages.py]
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, returns_multiple_items: false }

nav:
  - Home: index.md
  - Guide:
      - install.md
      - switching.md
      - accelerate.md
      - keys.md
      - samplers.md
      - picks.md
      - more-samplers.md
      - sobol.md
      - stochastic-rounding.md
  - Other runtimes:
      - other-runtimes.md
      - pytorch.md
      - onnx-runtime.md
      - smaller-runtimes.md
  - Speed:
      - benchmarks.md
      - backends.md
      - gpu.md
      - pallas.md
  - Guarantees:
      - reproducibility.md
      - quality.md
      - CHANGELOG.md
  - Reference:
      - reference.md
      - reference-compat.md
  - Development:
      - CONTRIBUTING.md
      - architecture.md
