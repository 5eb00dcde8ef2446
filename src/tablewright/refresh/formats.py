"""The formats of plans and state. A tick reads them too, so this imports nothing."""

# Raise this when the operators' fields or SQL change, or a release fixes wrong rows or proofs. The
# next refresh or tick then plans and proves again, and repairs each derived table.
PLAN_FORMAT = 3
# Raise this too when the contents of state tables change their meaning.
STATE_FORMAT = 1
