# `quarto render` here builds the example into runs/, or with `-P data:my.csv` your own report.
# The rest of this file styles every report.
project:
  type: default
  render: ["!**/*"]
  post-render: python tools/after_quarto.py

lang: en
bibliography: references.bib
number-sections: true
number-depth: 1
fig-cap-location: bottom
tbl-cap-location: top

format:
  html:
    theme: [default, theme.scss]
    embed-resources: true
    html-math-method: mathml
    toc: true
    toc-depth: 1
    toc-location: left
    anchor-sections: false
    format-links: false
    css: fonts.css
    toc-title: Contents
    crossrefs-hover: false
    citations-hover: false
    code-copy: false
    grid: {sidebar-width: 290px, body-width: 760px, margin-width: 40px}
  typst:
    citeproc: true
    papersize: a4
    font-paths: .
    margin: {x: 2.1cm, top: 1.8cm, bottom: 2cm}
    template-partials: [typst-show.typ]
