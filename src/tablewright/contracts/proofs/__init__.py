"""The prover. Only `contracts.prover` imports it, and only for a question not asked before."""
