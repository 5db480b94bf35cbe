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
                    atol = tolerance / 100, cores = 1, returnType = "data.frame", maxsteps = 1e6)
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
    data.frame(method, tolerance, error,
               seconds = min(replicate(3, seconds(run(many, method, tolerance)))))
  })
  write.csv(do.call(rbind, rows), "result.csv", row.names = FALSE)
}

fit <- function() {
  model <- eval(parse("model.R"))
  data <- read.csv("data.csv")
  run <- function(...) nlmixr2(model, data, "focei", foceiControl(print = 0, ...))
  # A short run compiles the model. Only where asked is that run a whole first fit.
  first <- if (arguments[3] == "first") seconds(run()) else NA
  if (is.na(first)) run(maxOuterIterations = 0, covMethod = "")
  compiled <- seconds(found <- run())
  write.csv(data.frame(first, compiled, ofv = found$objf), "result.csv", row.names = FALSE)
}

invisible(if (arguments[1] == "simulate") simulate() else fit())
