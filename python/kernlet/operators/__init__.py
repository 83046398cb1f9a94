"""What `kernlet.torch` and `kernlet.jax` share. It imports neither framework."""

from kernlet.operators.declaration import Declaration, PlannedCall
from kernlet.operators.shapes import ArraySpec
