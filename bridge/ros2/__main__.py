"""`python3 -m bridge.ros2`."""

from importlib.util import find_spec

from bridge.command import plain_errors
from bridge.errors import ForestallError

with plain_errors():
    if not find_spec("rclpy"):
        raise ForestallError(
            "this Python has no rclpy; source your ROS 2 installation's setup.bash"
        )
    from bridge.ros2.node import main

    main()
