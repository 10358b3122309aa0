#show table: set text(size: 8.5pt, hyphenate: false)
#show table: set par(justify: false)
#show table.cell.where(y: 0): strong
#show figure.caption: it => align(left, text(size: 8.5pt, it))
#show figure: set block(above: 1.4em, below: 1.4em)
#show link: set text(fill: rgb("#0072b2"))
#show ref: set text(fill: rgb("#0072b2"))
#show heading.where(level: 1): set block(above: 1.8em, below: 0.9em)
#show quote.where(block: true): it => block(
  width: 100%, inset: 7pt, above: 1em, below: 1em, fill: rgb("#fdf3dc"), stroke: (left: 2pt + rgb("#e69f00")), it.body,
)
