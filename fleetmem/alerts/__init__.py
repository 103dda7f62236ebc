"""What is wrong, and when to say so. Everything here is pure but `notifiers` and `alertmanager`."""
