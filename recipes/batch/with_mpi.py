"""One MPI job as a dask cluster: rank 0 schedules, rank 1 runs this script and the others work.

    mpirun -n 64 python with_mpi.py recipe.yaml out ib0

The last argument is the network interface that the nodes share; on one machine, lo.
"""

import sys

from dask_mpi import initialize
from distributed import Client

import verify

recipe, out, interface = sys.argv[1:]
# The batch system limits memory, so dask need not.
initialize(interface=interface, nthreads=1, memory_limit=0, dashboard=False, dashboard_address="127.0.0.1:0")
with Client() as client:
    result = verify.run(recipe, out, scheduler=client, progress=True)
print("\n".join(result.verdicts))
