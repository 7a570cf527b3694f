# Prices European options by the Black-Scholes formula.
param n = 500_000, rate = 0.02, volatility = 0.3
input  log_spot, log_strike, log_years: f32[n]
output call, put: f32[n]

fn normal_cdf(d) = 0.5 + 0.5 * erf(d * sqrt(0.5))

let years = exp(log_years)
let spread = volatility * sqrt(years)
let d1 = (log_spot - log_strike + (rate + volatility ** 2 / 2) * years) / spread
let spot = exp(log_spot)
let discounted = exp(log_strike - rate * years)
call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
put = call - spot + discounted
