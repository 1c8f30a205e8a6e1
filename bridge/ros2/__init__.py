"""ROS 2: the node, and the reading of its messages, which needs no ROS."""
