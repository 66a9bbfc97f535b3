"""A network on a device: the model, its solver, and where its weights come from."""
