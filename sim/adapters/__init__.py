"""Other people's simulators behind our interface: Gymnasium's and Safety-Gymnasium's."""
