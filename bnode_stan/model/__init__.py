"""The description of a model, its checks, and the system of equations that it stands for."""
