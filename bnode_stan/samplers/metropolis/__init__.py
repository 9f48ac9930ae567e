"""Random-walk and Hamiltonian kernels, which move many chains at once."""
