"""What can be done from the console. Each action is planned, confirmed, and then run."""
