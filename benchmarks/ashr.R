# Shrinks the estimates in one CSV file, writes the posterior means to another, and prints the seconds taken.
files <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(files[1])
library(ashr)
seconds <- system.time(fit <- ash(rows$effect, rows$se, mixcompdist = "normal"))[["elapsed"]]
write.csv(data.frame(mean = get_pm(fit)), files[2], row.names = FALSE)
cat(seconds)
