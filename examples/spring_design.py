"""Find the lightest spring within limits on deflection, stress, surge frequency and diameter."""

from tuner import minimize


def weight(design):
    wire, coil, turns = design.T
    return (turns + 2) * coil * wire**2


def broken_by(design):
    """Each limit is kept at zero or below."""
    wire, coil, turns = design
    deflection = 1 - coil**3 * turns / (71_785 * wire**4)
    stress = (4 * coil**2 - wire * coil) / (12_566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2)
    surge = 1 - 140.45 * wire / (coil**2 * turns)
    return [deflection, stress - 1, surge, (wire + coil) / 1.5 - 1]


bounds = [(0.05, 0.2), (0.25, 1.3), (2, 15)]
result = minimize(weight, bounds, penalty=broken_by, max_evals=30_000, seed=0)
print(
    f"weight {result.fun:.5f} at {result.x.round(4)}; nearest limit {max(broken_by(result.x)):.1e}"
)
