"""Support for the Numba kernels: decorators, CPU instructions, hashes and random streams."""
