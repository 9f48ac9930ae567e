"""Training the forecaster: an archive of series, the windows drawn from it, and the weights fitted to those."""
