"""`core.deployment` for several machines. Only `Home.deployment` imports this package."""
