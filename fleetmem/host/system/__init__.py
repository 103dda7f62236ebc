"""The machine itself: its processes, its programs, systemd, and where secrets rest."""
