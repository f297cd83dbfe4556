"""Who may do what: tokens, single sign-on, teams, the rule for each request, and the middleware that applies it."""
