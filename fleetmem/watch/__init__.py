"""The long-running controller: it looks at the fleet, injects secrets, starts digests and sends alerts."""
