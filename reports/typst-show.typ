#show: report.with(title: [$title$], subtitle: [$subtitle$])
