"""Runs compiled PTX on the CPU, each instruction as one NumPy operation over many threads.

A value is an array that broadcasts to (blocks, threads), so what all blocks or all threads share is worked
out once. Misuse of memory or barriers raises ``Fault``, and so does an instruction that is not modelled.
"""
