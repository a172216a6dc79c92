"""What ctxmode keeps. Internal: only what `ctxmode` exports is public."""
