"""The kernels' twins in plain Python, which the property tests compare them with."""
