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
methods: "A Bayesian neural ODE in Stan, pretrained on thousands of epidemics and updated on the hub's history, with a nowcast of late reports."
methods_long: >-
  An encoder reads each location's past, the other locations, the hub's other target and the calendar, and
  sets the state of a neural ODE that gives the forecast's quantiles. It was trained on public surveillance
  data and simulations, and then on weekly respiratory diseases. Each week, NUTS updates every location's
  bias and spread, and the correlation between locations, from the network's past errors. Recent values are
  completed by a chain ladder on the hub's vintages, whose uncertainty is in the trajectories. The national
  forecast is made from the states' joint paths.
ensemble_of_models: false
ensemble_of_hub_models: false
