// The PDF's whole look. typst-show.typ applies it, in place of Quarto's own article.
#let (ink, muted, accent, faint) = (rgb("#22303c"), rgb("#5b6772"), rgb("#0b5c8e"), rgb("#dde2e6"))
// Quarto 1.5 has an older Typst, which lacks some settings.
#let recent = sys.version >= version(0, 12, 0)

#let report(title: none, subtitle: none, body) = {
  set document(title: title)
  set page(footer: context text(size: 8pt, fill: muted)[#subtitle #h(1fr) #counter(page).display()])
  set text(font: ("Source Sans Pro", "Noto Sans CJK JP"), size: 10pt, fill: ink, lang: "en")
  set par(leading: 0.58em)
  set par(spacing: 0.95em) if recent
  set strong(delta: 200)

  set heading(numbering: (..levels) => text(fill: accent, numbering("1.1", ..levels)))
  show heading: set text(weight: 600)
  show heading.where(level: 1): set text(size: 16pt)
  show heading.where(level: 1): set block(above: 1.7em, below: 0.8em)
  show heading.where(level: 2): it => block(
    above: 1.4em, below: 0.8em, ..if recent { (sticky: true) }, text(size: 12pt, it.body),
  )
  show <sec-summary>: none
  show outline: set block(spacing: 0.7em)

  show ref: set text(fill: accent)
  show link: it => if type(it.dest) == label and str(it.dest).starts-with("term-") {
    underline(stroke: (paint: muted, thickness: 0.5pt, dash: "dotted"), offset: 2pt, it)
  } else { text(fill: accent, it) }
  // A minus sign stays with a currency symbol, and a block of code stays on one page.
  show regex("−\\p{Sc}[\\d.,]+\\w*"): box
  show raw.where(block: true): set block(breakable: false)
  show raw: set text(size: 8.5pt)

  show enum: it => for (k, item) in it.children.enumerate() {
    block(width: 100%, inset: 8pt, spacing: 5pt, radius: 3pt, fill: rgb("#f3f7fa"), grid(
      columns: (16pt, 1fr), text(size: 13pt, weight: 600, fill: accent, str(k + 1)), text(size: 9.3pt, item.body),
    ))
    if k + 1 == it.children.len() { v(5pt) }
  }
  set list(marker: text(fill: accent)[•], spacing: 0.7em)
  show list: set text(size: 9pt)
  show quote.where(block: true): it => block(
    width: 100%, inset: (x: 8pt, y: 6pt), spacing: 0.8em, fill: rgb("#fdf6e5"), stroke: (left: 2pt + rgb("#e69f00")),
    it.body,
  )

  set table(inset: (x: 4pt, y: 4.5pt), stroke: (_, y) => (bottom: 0.4pt + faint))
  set table.hline(stroke: 0.6pt + ink)
  show table: set text(size: 9pt, number-width: "tabular")
  show table.cell.where(y: 0): set text(weight: 600)
  // A long name with no spaces may break anywhere, so that it stays in its column.
  show table: it => { show regex("[^\s]{22,}"): word => word.text.clusters().map(box).join(sym.zws); it }
  show figure: set block(above: 1.3em, below: 1.5em)
  set figure(gap: 0.5em)
  show figure.caption: it => align(left, text(size: 8.5pt, fill: muted, it))

  block(below: 0.7em, text(size: 22pt, weight: 600, title))
  block(
    below: 1.2em, width: 100%, inset: (top: 3pt, bottom: 8pt), stroke: (bottom: 1.2pt + accent),
    text(fill: muted, size: 9pt, subtitle),
  )
  body
}
