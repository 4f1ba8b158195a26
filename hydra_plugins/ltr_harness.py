"""Hydra accepts only plugins that are defined under `hydra_plugins`."""

from harness.cli import launchers


class GridLauncher(launchers.WholeGridLauncher): ...


class GridSweeper(launchers.ComposeOnceSweeper): ...
