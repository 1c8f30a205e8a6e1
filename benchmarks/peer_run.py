"""Runs in OmniSafe's environment, for peer.py, and trains until it is stopped."""

import sys

import omnisafe

algorithm, seed, folder = sys.argv[1:]
changes = {
    "seed": int(seed),
    "train_cfgs": {"torch_threads": 1},
    "logger_cfgs": {"log_dir": folder, "use_wandb": False, "use_tensorboard": False},
}
omnisafe.Agent(algorithm, "SafetyPointGoal1-v0", custom_cfgs=changes).learn()
