"""What a message is: its content, our notes on it, and repairing a list of them. No I/O."""
