"""The project file, and what of it each experiment depends on."""
