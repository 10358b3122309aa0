# `quarto render` here builds the example into runs/. The rest of this file styles every report.
project:
  type: default
  render: ["!**/*"]
  post-render: abtails report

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
    grid: {body-width: 1000px, margin-width: 40px}
  typst:
    citeproc: true
    papersize: a4
    fontsize: 10pt
    margin: {x: 2cm, y: 1.9cm}
    include-in-header: theme.typ
