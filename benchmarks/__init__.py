"""gputree against other tree builders and against its own targets. See docs/performance.md."""
