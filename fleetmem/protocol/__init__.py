"""What the controller and a node say to each other, and what a node stores of it."""
