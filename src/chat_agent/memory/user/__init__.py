"""What is kept about a user across conversations: shared turns and facts."""
