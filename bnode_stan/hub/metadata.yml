team_name: "$team"
team_abbr: "$team"
model_name: "$model"
model_abbr: "$model"
model_version: "$version"
# List the people behind the model here, each with a name, an affiliation and an email.
model_contributors: []
# The hubs require an address. Put that of a page about your team or model in place of this blank one.
website_url: "about:blank"
license: "CC-BY-4.0"
designated_model: false
data_inputs: "$inputs"
methods: "A Bayesian neural ODE in Stan, shared by all locations and seasons, with backfill learned from data vintages."
methods_long: >-
  The log level and growth rate of each location follow an ODE whose field is a linear part plus a small
  neural network of the state, the time of year and the national trend. It is fitted in Stan to forecasts one
  to four weeks ahead from many short windows of past seasons. Recent counts are corrected for expected
  revisions, and trajectories carry the uncertainty of the weights and revisions, process noise and
  reporting noise.
ensemble_of_models: false
ensemble_of_hub_models: false
