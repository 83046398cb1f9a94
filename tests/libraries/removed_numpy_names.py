"""A pytest plug-in that restores the functions which the libraries use and NumPy has removed."""

import numpy as np

vars(np).setdefault("trapz", np.trapezoid)
vars(np).setdefault("product", np.prod)
