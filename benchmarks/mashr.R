# Shrinks a matrix of estimates with canonical and data-driven covariances, as mashr's vignettes do, writes the
# posterior means, and prints the seconds taken. mashr estimates the noise correlation from the null results, and
# if the last argument is `em`, improves on that with five iterations of EM.
# `mash_set_data` takes a missing result as an effect of 0 with an error of 1e6, which is mashr's documented way.
files <- commandArgs(trailingOnly = TRUE)
effect <- as.matrix(read.csv(files[1]))
se <- as.matrix(read.csv(files[2]))
suppressMessages(library(mashr))
set.seed(1)
invisible(capture.output(seconds <- system.time({
  data <- mash_set_data(effect, se)
  data <- mash_update_data(data, V = estimate_null_correlation_simple(data))
  strong <- get_significant_results(mash_1by1(data), 0.05)
  driven <- cov_ed(data, cov_pca(data, 5, subset = strong), subset = strong)
  covariances <- c(cov_canonical(data), driven)
  fit <- if (files[4] == "em") {
    mash_estimate_corr_em(data, covariances, init = data$V, max_iter = 5)$mash.model
  } else {
    mash(data, covariances, verbose = FALSE)
  }
})[["elapsed"]]))
write.csv(get_pm(fit), files[3], row.names = FALSE)
cat(seconds)
