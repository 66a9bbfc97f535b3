"""Stand-ins for the interfaces that existing scripts were written for."""
