"""Tasks, receipts, output folders, manifests, thread pools and Dask. It knows nothing of BERT."""
