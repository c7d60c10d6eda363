# R's bridgesampling on draws in a file, with the log density served by the parent process.
# Arguments: the file, its number of columns, and a pipe for requests. Answers come on stdin.
suppressMessages(library(bridgesampling))
arguments <- commandArgs(trailingOnly = TRUE)
size <- as.integer(arguments[2])
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
draws <- matrix(values, ncol = size, byrow = TRUE, dimnames = list(NULL, paste0("x", 1:size)))
requests <- file(arguments[3], "wb", raw = TRUE)
answers <- file("stdin", "rb")
log_posterior <- function(x, data) {
  writeBin(as.double(x), requests)
  flush(requests)
  readBin(answers, "double", 1)
}
bounds <- setNames(rep(Inf, size), colnames(draws))
set.seed(1)
for (method in c("normal", "warp3")) {
  invisible(gc(reset = TRUE))
  seconds <- system.time(fit <- bridge_sampler(
    draws, log_posterior = log_posterior, data = NULL, lb = -bounds, ub = bounds,
    method = method, silent = TRUE
  ))[["elapsed"]]
  cat(sprintf("%.10f", c(fit$logml, seconds, sum(gc()[, 6]))), "\n")
}
