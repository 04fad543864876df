"""Where a run and its steps are carried out: here, under a Prefect API, or on a Dask cluster."""
