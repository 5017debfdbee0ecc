"""Running an agent unattended: config, journal, hooks."""
