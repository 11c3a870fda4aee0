"""`make bench`: every command and the agent, each beside its peer in the same run. See docs/performance.md."""
