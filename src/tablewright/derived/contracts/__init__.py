"""The contracts of derived tables at work: enforcement, quarantine, lateness and retention."""
