# The peers' side of peers.py, which writes the inputs to a folder and reads the times from it.
arguments <- commandArgs(TRUE)
setwd(arguments[2])
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
data.table::setDTthreads(1)

seconds <- function(expression) sum(system.time(expression)[c(1, 2, 4, 5)])

simulate <- function() {
  model <- rxode2::rxode2(readLines("equations.txt") |> paste(collapse = "\n"))
  events <- rxode2::et(amt = 100, ii = 24, addl = 6, cmt = "gut")
  events <- rxode2::add.sampling(events, scan("times.txt"))
  run <- function(parameters, method, tolerance) {
    rxode2::rxSolve(model, parameters, events, method = method, rtol = tolerance,
                    atol = tolerance / 100, cores = 1, returnType = "data.frame", maxsteps = 1e6,
                    nDisplayProgress = 1e9)
  }
  some <- read.csv("some.csv")
  many <- read.csv("many.csv")
  exact <- run(some, "liblsoda", 1e-12)$response
  writeLines(format(exact, digits = 17), "exact.txt")
  rows <- lapply(c("liblsoda", "lsoda", "dop853"), function(method) {
    for (tolerance in 10^-seq(2, 10, 0.5)) {
      error <- max(abs(run(some, method, tolerance)$response / exact - 1))
      if (error <= as.numeric(arguments[3])) break
    }
    data.frame(method, tolerance, error)
  })
  rows <- do.call(rbind, rows)
  write.csv(rows, "result.csv", row.names = FALSE)
  # peers.py takes turns with this process: it names a method, and gets the seconds.
  cat("ready\n")
  requests <- file("stdin", "r")
  while (length(method <- readLines(requests, 1))) {
    cat(seconds(run(many, method, rows$tolerance[rows$method == method])), "\n")
  }
}

fit <- function() {
  model <- eval(parse("model.R"))
  data <- read.csv("data.csv")
  run <- function(...) nlmixr2(model, data, "focei", foceiControl(print = 0, ...))
  # A short run compiles the model. Only where asked is that run a whole first fit.
  first <- if (arguments[3] == "first") seconds(run()) else NA
  if (is.na(first)) run(maxOuterIterations = 0, covMethod = "")
  compiled <- seconds(found <- run())
  kept <- data[data$ID %in% scan("kept.txt", quiet = TRUE), ]
  etas <- as.matrix(found$eta[found$eta$ID %in% kept$ID, -1])
  bare <- function(...) {
    control <- foceiControl(print = 0, covMethod = "", calcTables = FALSE, etaMat = etas, ...)
    nlmixr2(found$ui, kept, "focei", control)
  }
  bare(maxOuterIterations = 0)
  warm <- seconds(bare())
  write.csv(data.frame(first, compiled, warm, ofv = found$objf), "result.csv", row.names = FALSE)
}

trial <- function() {
  set.seed(1)
  dose <- rep(c(10, 25, 50, 100), 100 * as.integer(arguments[3]))
  n <- length(dose)
  around <- function(value) value * rlnorm(n, 0, 0.3)
  parameters <- data.frame(id = 1:n, CL = around(5), V1 = around(40), KA = around(1), Q = 8, V2 = 80)
  events <- data.frame(id = rep(1:n, each = 85), time = 24 * 0:84, evid = c(rep(1, 84), 0), cmt = 1)
  events$amt <- dose[events$id] * events$evid
  events <- events[events$evid == 0 | runif(nrow(events)) < 0.8, ]
  rates <- rxode2::rxode2("d/dt(gut) = -KA * gut
    d/dt(central) = KA * gut - (CL + Q) / V1 * central + Q / V2 * tissue
    d/dt(tissue) = Q / V1 * central - Q / V2 * tissue
    conc = central / V1")
  closed <- rxode2::rxode2("conc = linCmt(CL, V1, KA, Q, V2)")
  rows <- lapply(c("liblsoda", "dop853", "linCmt"), function(method) {
    exact <- method == "linCmt"
    took <- seconds(conc <- rxode2::rxSolve(
      if (exact) closed else rates, parameters, events, method = if (exact) "liblsoda" else method,
      rtol = 1e-4, atol = 1e-6, cores = 1, returnType = "data.frame")$conc)
    data.frame(method, took, share = mean(plogis(-1.5 + 3 * conc / (0.2 + conc))))
  })
  write.csv(do.call(rbind, rows), "result.csv", row.names = FALSE)
}

invisible(list(simulate = simulate, fit = fit, trial = trial)[[arguments[1]]]())
