site_name: stridewise
site_description: Gather, scatter and reshape tensors at memory speed, and see exactly what happened.

nav:
  - Home: index.md
  - install.md
  - Manual:
      - accelerate.md
      - numpy.md
      - groupby.md
      - guide.md
      - explain.md
      - recipes.md
      - frameworks.md
      - scaling.md
      - tensor.md
  - Details:
      - reference.md
      - differences.md
      - performance.md
  - API:
      - api/index.md
      - api/ops.md
      - api/groups.md
      - api/tools.md
      - api/tensor.md
      - api/errors.md
      - api/compat.md
  - Project:
      - changelog.md
      - architecture.md
      - contributing.md

not_in_nav: /examples/
exclude_docs: |
  *.py
  __pycache__/

hooks: [tools/docs_pages.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, examples, src]

# In strict mode each warning fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The site loads nothing from other hosts.
  icon:
    logo: material/view-grid
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette: # As the system's, which the pictures follow too.
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that GitHub makes, so that one link serves the site and the repository.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search:
      separator: '[\s\-,:;!=\[\]()"/]+|\.(?!\d|at\b)' # np.add.at and sw.at stay searchable
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/docs_api.py]
            members: false # Each page lists its names, which tests/test_public.py checks.
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_overloads: false
            separate_signature: true
            merge_init_into_class: true
            line_length: 88
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
