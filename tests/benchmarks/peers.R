# Runs a peer at its defaults on 0.csv, 1.csv, ... and prints one list of numbers for each.
# Arguments: the task, the folder, and each file's number of knots. The list is empty if the peer
# fails, or is not installed.
suppressMessages(library(segmented))
arguments <- commandArgs(trailingOnly = TRUE)
counts <- as.integer(arguments[-(1:2)])

# The median seconds, the peak megabytes, and the knots. A first call loads any code.
timed <- function(search, warm_up = FALSE) {
  if (warm_up) search()
  seconds <- c()
  invisible(gc(reset = TRUE))
  before <- sum(gc()[, 2])
  while (sum(seconds) < 1 && length(seconds) < 25) {
    start <- Sys.time()
    knots <- search()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  c(median(seconds), sum(gc()[, 6]) - before, knots)
}
knots_of <- function(fit) fit$psi[, "Est."]
with_chngpt <- function(d, interval) {
  timed(warm_up = nrow(d) < 1e5, function() {
    chngpt::chngptm(y ~ 1, ~x, "gaussian", d, type = "segmented", var.type = interval)$chngpt
  })
}

tasks <- list(
  time = function(d, k) timed(function() knots_of(segmented(lm(y ~ x, d), ~x, npsi = k))),
  poisson = function(d, k) timed(function() knots_of(segmented(glm(y ~ x, poisson, d), ~x))),
  cox = function(d, k) {
    library(survival)
    timed(function() knots_of(segmented(coxph(Surv(y, died) ~ x, d), ~x)))
  },
  quantile = function(d, k) {
    suppressMessages(library(quantreg))
    control <- seg.control(fn.obj = "x$rho")
    timed(function() knots_of(segmented.default(rq(y ~ x, data = d), ~x, control = control)))
  },
  mixed = function(d, k) {
    library(nlme)
    timed(function() {
      line <- lme(y ~ x, d, random = ~ 1 | unit, method = "ML")
      fixef(segmented.lme(line, ~x, random = list(unit = pdDiag(~1)))$lme.fit)[["G0"]]
    })
  },
  chngpt = function(d, k) with_chngpt(d, "none"),
  chngpt_interval = function(d, k) with_chngpt(d, "bootstrap"),
  cpop = function(d, k) {
    suppressMessages(library(cpop))
    d <- d[order(d$x), ]
    timed(function() changepoints(cpop(d$y, d$x, sd = d$sd[1]))$location)
  },
  series = function(d, k) {
    timed(function() {
      for (one in split(d, d$site)) {
        # selgmented looks its data up again, and fails on some series.
        assign("one", one, globalenv())
        try(slope(selgmented(lm(y ~ x, one), ~x, Kmax = 4, type = "bic", msg = FALSE)), TRUE)
      }
    })
  },
  knots = function(d, k) knots_of(segmented(lm(y ~ ., d), ~x, npsi = k)),
  intervals = function(d, k) {
    fit <- segmented(lm(y ~ ., d), ~x, npsi = k)
    c(t(rbind(confint(fit)[, 2:3], slope(fit)$x[, 4:5])))
  },
  davies = function(d, k) davies.test(lm(y ~ x, d), ~x)$p.value,
  count = function(d, k) {
    line <- if (k == 1) glm(y ~ x, poisson, d) else lm(y ~ x, d)
    sum(!is.na(knots_of(selgmented(line, ~x, Kmax = 4, type = "bic", msg = FALSE))))
  }
)

for (i in seq_along(counts)) {
  d <- read.csv(file.path(arguments[2], paste0(i - 1, ".csv")))
  numbers <- tryCatch(suppressWarnings(tasks[[arguments[1]]](d, counts[i])), error = function(e) {
    message(conditionMessage(e))
  })
  cat("\n@[", paste(sprintf("%.17g", numbers[is.finite(numbers)]), collapse = ","), "]\n", sep = "")
}
