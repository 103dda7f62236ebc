"""All that the runner knows of Hy-Memory's insides: its private names, and how its versions differ."""
