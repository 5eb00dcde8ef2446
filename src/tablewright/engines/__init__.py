"""The databases that hold a store. Every difference between them is behind `base`."""
