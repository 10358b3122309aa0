# The weekly review's page. It has no theme and no script, so that it renders quickly and a mail preview can show it.
lang: en
format:
  html:
    minimal: true
    embed-resources: true
    section-divs: true
    css: review.css
