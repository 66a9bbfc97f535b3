"""One class for each cfg section: its options, its output's shape, its parameters and its ops."""
