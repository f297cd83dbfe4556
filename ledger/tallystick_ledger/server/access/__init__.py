"""Who may do what: tokens, the rule for each request, and the middleware that applies it."""
