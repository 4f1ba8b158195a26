_target_: hydra_plugins.ltr_harness.GridSweeper
max_batch_size: null
params: null
