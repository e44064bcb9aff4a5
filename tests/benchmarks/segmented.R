# Runs R's segmented at its defaults on 0.csv, 1.csv, ... and prints one list of numbers for each.
# Arguments: the task, the folder, and each file's number of knots.
suppressMessages(library(segmented))
arguments <- commandArgs(trailingOnly = TRUE)
counts <- as.integer(arguments[-(1:2)])

timed <- function(search) {
  seconds <- c()
  invisible(gc(reset = TRUE))
  before <- sum(gc()[, 2])
  while (sum(seconds) < 1 && length(seconds) < 25) {
    seconds <- c(seconds, system.time(fit <- search(), gcFirst = FALSE)[["elapsed"]])
  }
  c(median(seconds), sum(gc()[, 6]) - before, fit$psi[, "Est."])
}

tasks <- list(
  time = function(d, k) timed(function() segmented(lm(y ~ x, d), ~x, npsi = k)),
  poisson = function(d, k) timed(function() segmented(glm(y ~ x, poisson, d), ~x, npsi = k)),
  knots = function(d, k) segmented(lm(y ~ ., d), ~x, npsi = k)$psi[, "Est."],
  intervals = function(d, k) {
    fit <- segmented(lm(y ~ ., d), ~x, npsi = k)
    c(t(rbind(confint(fit)[, 2:3], slope(fit)$x[, 4:5])))
  },
  davies = function(d, k) davies.test(lm(y ~ x, d), ~x)$p.value,
  count = function(d, k) {
    line <- if (k == 1) glm(y ~ x, poisson, d) else lm(y ~ x, d)
    sum(!is.na(selgmented(line, ~x, Kmax = 4, type = "bic", msg = FALSE)$psi[, "Est."]))
  }
)

for (i in seq_along(counts)) {
  d <- read.csv(file.path(arguments[2], paste0(i - 1, ".csv")))
  numbers <- tryCatch(suppressWarnings(tasks[[arguments[1]]](d, counts[i])), error = function(e) NULL)
  cat("\n@[", paste(sprintf("%.17g", numbers[is.finite(numbers)]), collapse = ","), "]\n", sep = "")
}
