# Seconds that R takes to weigh the sub-models of a normal regression.
# Arguments: a CSV file whose first column is the response, and the package.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], header = FALSE)
suppressMessages(library(arguments[2], character.only = TRUE))
set.seed(1)
cat(system.time(
  if (arguments[2] == "BMS") {
    capture.output(bms(data, burn = 0, iter = 200000, mcmc = "bd", user.int = FALSE))
  } else {
    regressionBF(V1 ~ ., data, progress = FALSE)
  }
)[["elapsed"]])
