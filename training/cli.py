"""The `training` command."""

from bridge.command import plain_errors, require_extra


def main() -> None:
    with plain_errors():
        require_extra("train")
        from training.commands import dispatch  # Needs torch, even for its help.

        dispatch()
