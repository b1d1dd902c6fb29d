"""Workers on a compute farm. Dask only starts them: each connects to the daemon and kills its attempts."""
