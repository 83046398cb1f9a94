"""One whole program for each library: `python -m workloads.NAME SIZE OUTPUT` saves a result array in OUTPUT."""
