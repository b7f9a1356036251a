"""What teachers have said: the log, the ledger of budgets, and the pool that alone calls them."""
