_target_: hydra_plugins.ltr_harness.GridLauncher
executor: local
cores: null  # all of them
