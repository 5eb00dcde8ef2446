"""The kinds of table. Each says what it owns, where its writes go, and what follows a change.

To add a kind, subclass `base.TableKind` or one of its subclasses, and add it to `registry.kind_of`.
"""
