"""The order of steps, the Prefect flows, and alert delivery."""
