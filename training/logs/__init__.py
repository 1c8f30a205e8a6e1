"""What a robot has logged: our recordings, and CSV files."""
