"""What every sampler returns."""

from dataclasses import dataclass, field

from xr21cm.core.quantities import Floats


@dataclass(frozen=True)
class Run:
    """Weighted posterior points and the evidence."""

    sampler: str
    z: Floats
    log_likelihood: Floats
    weights: Floats  # summing to 1
    log_evidence: float
    error: float
    diagnostics: dict[str, float] = field(default_factory=dict)
    faults: tuple[str, ...] = ()  # the checks that failed, each with its remedy
    log_likelihood_birth: Floats | None = None  # for plain nested runs alone
