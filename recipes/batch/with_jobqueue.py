"""Slurm jobs as dask workers, driven from a login or interactive node.

    python with_jobqueue.py recipe.yaml out ib0 16

The last arguments are the network interface that the nodes share, and the number of jobs.
For PBS, use PBSCluster in the same way.
"""

import sys

from dask_jobqueue import SLURMCluster

import verify

recipe, out, interface, jobs = sys.argv[1:]
with SLURMCluster(
    cores=1,
    memory="2GB",
    walltime="01:00:00",
    interface=interface,
    log_directory=f"{out}/batch",
    scheduler_options={"dashboard_address": "127.0.0.1:0"},
) as cluster:
    # The run starts with the first worker, and a job that reaches its time limit is replaced.
    cluster.adapt(minimum_jobs=int(jobs), maximum_jobs=int(jobs))
    result = verify.run(recipe, out, scheduler=cluster, progress=True)
print("\n".join(result.verdicts))
