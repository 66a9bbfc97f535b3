"""Every op in plain float64 NumPy. It is slow, and shares no arithmetic with the back ends that it checks."""
