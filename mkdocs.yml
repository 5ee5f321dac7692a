site_name: wxverify
site_description: Weather forecast verification with significance-tested scorecards
strict: true
use_directory_urls: false
hooks: [docs/site_hooks.py]
exclude_docs: |
  /*.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site.css]
plugins: [search]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # These are GitHub's anchors, so that the same links work in the repository and on the site.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Home: index.md
  - Tutorials:
      - Operational scorecards: tutorials/operational.md
      - Nowcasts: tutorials/nowcasts.md
      - Objects and cells: tutorials/objects.md
      - Stations: tutorials/station-walkthrough.md
      - Tropical cyclones: tutorials/cyclones.md
      - ML models in training: tutorials/ml-models.md
      - A daily job: tutorials/monitoring-walkthrough.md
  - How-to guides:
      - Coming from another tool: how-to/migrating.md
      - Long runs and clusters: how-to/clusters.md
      - Keeping scores for years: how-to/archive.md
      - Monitoring: how-to/monitoring.md
      - Exchange with MET and WMO: how-to/exchange.md
      - Figures for a paper: how-to/figures.md
      - Maps: how-to/maps.md
      - Your own metrics: how-to/own-metrics.md
      - Studies: how-to/studies.md
      - Expert assessment: how-to/expert-study.md
      - Model card: how-to/model-card.md
      - Contributing: how-to/contributing.md
      - Real test data: how-to/test-data.md
  - Reference:
      - Terminology: reference/terminology.md
      - Gallery: reference/gallery.md
      - Commands: reference/commands.md
      - Recipe: reference/recipe.md
      - Recipe schema: reference/recipe-schema.md
      - Metrics: reference/metric-reference.md
      - Python overview: reference/python.md
      - Python API: reference/api.md
      - Evaluator: reference/evaluator.md
      - Inputs: reference/inputs.md
      - Stations and tables: reference/stations.md
      - Derived variables: reference/derived-variables.md
      - Regions and weights: reference/regions.md
      - Strata: reference/strata.md
      - Conditions: reference/conditions.md
      - Outputs: reference/outputs.md
      - Card: reference/cards.md
      - Report: reference/report.md
      - Store format: reference/store.md
      - Performance: reference/performance.md
  - Methods:
      - Pairing: methods/pairing.md
      - Regridding: methods/grids.md
      - Quality control: methods/quality-control.md
      - Climatologies: methods/climatology.md
      - Errors and ensembles: methods/metrics.md
      - Rain and nowcast scores: methods/nowcast-scores.md
      - Subseasonal scores: methods/subseasonal.md
      - Smoothing: methods/smoothing.md
      - Dropped modes: methods/dropped-modes.md
      - Significance and gates: methods/significance.md
  - Changelog: CHANGELOG.md
