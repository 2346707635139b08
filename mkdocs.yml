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
  features: [content.code.copy, navigation.sections, navigation.footer, toc.integrate]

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
  - Start:
      - install.md
      - tutorial.md
      - faq.md
      - benchmarks.md
  - Guides:
      - accelerate.md
      - picks.md
      - truncation.md
      - sdes.md
      - keys.md
      - porting.md
      - sobol.md
      - devices.md
      - gpu.md
      - pallas.md
  - Reference:
      - reference.md
      - samplers.md
      - switching.md
      - reproducibility.md
      - formats.md
      - reference-compat.md
      - other-runtimes.md
      - pytorch.md
      - onnx-runtime.md
      - smaller-runtimes.md
      - CHANGELOG.md
  - Internals:
      - architecture.md
      - backends.md
      - quality.md
      - CONTRIBUTING.md
