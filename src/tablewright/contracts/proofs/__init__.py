"""The prover, built on z3. `contracts.prover` imports it only when an answer is not cached."""
