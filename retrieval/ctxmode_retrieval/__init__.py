"""How ctxmode finds and fits what it keeps. Internal: only what `ctxmode` exports is public."""
