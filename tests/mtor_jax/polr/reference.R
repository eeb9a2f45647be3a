# Writes visits.csv, which is made up, and reference.json, which holds R's figures for it.
# Run it in this folder, with the packages ordinal, sandwich and jsonlite: Rscript reference.R
library(ordinal)
library(sandwich)

set.seed(7)
patient <- sample(260, 600, replace = TRUE)
visits <- data.frame(
  patient = paste0("p", patient),
  site = sample(c("east", "north", "west"), 600, replace = TRUE),  # a patient visits several
  age = round(rnorm(260, 55, 10))[patient],
  dose = round(runif(600, 0, 4), 2),
  smoker = sample(c("never", "former", "current"), 260, replace = TRUE, prob = c(0.4, 0.3, 0.3))[patient],
  weight = round(runif(600, 0.5, 3), 1)
)
latent <- with(visits, 0.04 * (age - 55) + ifelse(site == "west", 0.6, 0.2) * (dose - 2) +
  0.7 * (smoker == "current")) + rnorm(260)[patient] + rlogis(600)
visits$grade <- findInterval(latent, c(-1.2, 0.2, 1.5))
write.csv(visits, "visits.csv", row.names = FALSE, quote = FALSE)

visits$smoker <- factor(visits$smoker, c("never", "current", "former"))
visits$y <- factor(visits$grade, ordered = TRUE)
columns <- list(age = "age", dose = "dose", smoker = c("smokercurrent", "smokerformer"))
terms <- unlist(columns, use.names = FALSE)
sites <- split(visits, visits$site)
exact <- glm.control(epsilon = 1e-12)

# Wald's test that each column's coefficients, named "<block>:<term>", are the same in three blocks.
equal <- function(b, V, blocks, groups = Inf) lapply(columns, function(own) {
  chosen <- as.vector(outer(own, blocks, function(term, block) paste0(block, ":", term)))
  D <- kronecker(diff(diag(3)), diag(length(own)))
  d <- D %*% b[chosen]
  statistic <- drop(t(d) %*% solve(D %*% V[chosen, chosen] %*% t(D), d))
  q <- nrow(D)
  scale <- if (is.finite(groups)) (groups - q) / (groups - 1) else 1
  list(statistic = statistic, df = q, p_value = pf(scale * statistic / q, q, groups - q, lower.tail = FALSE))
})

figures <- function(clustered, weighted) {
  fits <- lapply(sites, function(rows) {
    rows$w <- if (weighted) rows$weight else 1
    clm(y ~ age + dose + smoker, data = rows, weights = w)
  })
  tasks <- Map(function(fit, rows) {
    cluster <- if (clustered) rows$patient else seq_len(nrow(rows))
    robust <- clustered || weighted
    groups <- if (robust) length(unique(cluster)) else Inf
    meat <- meatCL(fit, cluster = cluster, type = "HC0") * nrow(rows)
    V <- if (robust) vcov(fit) %*% meat %*% vcov(fit) else vcov(fit)
    if (clustered && !weighted) stopifnot(all.equal(V, vcovCL(fit, cluster = cluster, type = "HC0")))
    b <- coef(fit)[terms]
    se <- sqrt(diag(V))[terms]

    # One logistic regression on three copies of the rows, with coefficients for each cut.
    long <- do.call(rbind, lapply(1:3, function(k) cbind(rows, cut = paste(k), above = rows$grade >= k, cluster)))
    long$w <- if (weighted) long$weight else 1
    X <- model.matrix(~ age + dose + smoker, rows)
    long$X <- kronecker(diag(3), X)
    cuts <- suppressWarnings(glm(above ~ 0 + X, binomial, long, weights = w, control = exact))
    if (robust) {
      C <- vcovCL(cuts, cluster = long$cluster, type = "HC0")
    } else {  # Brant (1990): for j <= l, the answers at cuts j and l have the covariance p_l (1 - p_j)
      p <- matrix(fitted(cuts), ncol = 3)
      block <- function(j, l) t(X) %*% (p[, max(j, l)] * (1 - p[, min(j, l)]) * X)
      middle <- do.call(rbind, lapply(1:3, function(j) do.call(cbind, lapply(1:3, block, j = j))))
      C <- vcov(cuts) %*% middle %*% vcov(cuts)
    }
    labels <- paste0(rep(1:3, each = ncol(X)), ":", colnames(X))
    dimnames(C) <- list(labels, labels)
    at_cuts <- setNames(coef(cuts), labels)
    slopes <- !grepl("Intercept", labels)
    list(
      coefficient = b, standard_error = se, p_value = 2 * pt(-abs(b / se), groups - 1),
      ci_lower = exp(b - qt(0.975, groups - 1) * se), ci_upper = exp(b + qt(0.975, groups - 1) * se),
      cut_coefficient = at_cuts[slopes], cut_standard_error = sqrt(diag(C))[slopes],
      proportional_odds = equal(at_cuts, C, 1:3, groups)
    )
  }, fits, sites)

  blocks <- paste0("site", names(sites))
  if (clustered || weighted) {  # each patient's influence on the three models, side by side
    id <- function(rows) if (clustered) rows$patient else rownames(rows)
    influence <- do.call(cbind, Map(function(fit, rows) {
      sums <- rowsum(estfun(fit) %*% vcov(fit), id(rows))[, terms]
      whole <- matrix(0, length(unique(id(visits))), length(terms), dimnames = list(unique(id(visits)), NULL))
      whole[rownames(sums), ] <- sums * sqrt(nrow(sums) / (nrow(sums) - 1))
      whole
    }, fits, sites))
    colnames(influence) <- paste0(rep(blocks, each = length(terms)), ":", terms)
    b <- setNames(unlist(lapply(fits, function(fit) coef(fit)[terms])), colnames(influence))
    differences <- equal(b, crossprod(influence), blocks, nrow(influence))
  } else {  # one model with interactions, and thresholds for each site
    X <- model.matrix(~ site / (age + dose + smoker), visits)
    X <- X[, grepl(":", colnames(X))]
    joint <- clm(y ~ X, nominal = ~ site, data = visits)
    V <- vcov(joint)
    dimnames(V) <- lapply(dimnames(V), sub, pattern = "^X", replacement = "")
    differences <- equal(setNames(coef(joint), rownames(V)), V, blocks)
  }
  list(tasks = tasks, task_differences = differences)
}

versions <- sapply(c("base", "ordinal", "sandwich"), function(name) format(packageVersion(name)))
jsonlite::write_json(
  list(
    versions = as.list(versions), usual = figures(FALSE, FALSE), clustered = figures(TRUE, FALSE),
    weighted = figures(FALSE, TRUE), both = figures(TRUE, TRUE)
  ),
  "reference.json", auto_unbox = TRUE, digits = I(8)
)
