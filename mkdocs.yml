site_name: normscope
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false # That script would come from another site.
plugins: [search]
nav:
  - Home: index.md
  - Start here: [tutorial-explore.md, tutorial-teach.md, tutorial-superpixels.md, window.md]
  - Normalization: [lessons.md, arithmetic.md, diagnosis.md, models.md, training.md]
  - Superpixels: [superpixels.md, volumes.md, guides.md, labelling.md, data-sets.md]
  - Look things up:
      [glossary.md, files.md, library.md, reference.md, gpu.md, performance.md, architecture.md]
