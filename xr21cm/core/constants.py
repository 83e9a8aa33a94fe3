"""Physical constants shared across layers."""

T_CMB = 2.725  # K
