"""Programs that share a fit's priors and likelihood, and find the path in a way that suits one sampler."""
