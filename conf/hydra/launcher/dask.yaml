_target_: hydra_plugins.ltr_harness.GridLauncher
executor: dask
address: null  # the scheduler, as tcp://HOST:PORT
threads: 1  # for each cell
wait: 600  # seconds, for a first worker
