"""What runs inside the processes that `--workers` and `--dask` follow."""
