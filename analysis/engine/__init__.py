"""Posteriors by numerical integration, vectorised over looks.

Arm i has an effect θᵢ on the link scale, with mean mᵢ. `posterior` assembles the estimates:

- `pairs` integrates a treatment and the control over δ = θⱼ − θ₀ and β = (θ₀ + θⱼ)/2.
  `plane` and `intervals` read quantiles from its table.
- With more than two arms, `centre` splits the posterior into components with independent arms.
  `best` finds the best arm in each, and `pairs` gets the other arms as a prior on β.

Rows (looks, or pairs of arms) are the last axis of every array. Each choice of grid or of when
to stop is made row by row, so a look's numbers never depend on the looks beside it.
"""
