#import "theme.typ": report
#show: report.with(title: [$title$], subtitle: [$subtitle$])
