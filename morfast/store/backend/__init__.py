"""Object storage, the transaction log and the Zarr codec."""
