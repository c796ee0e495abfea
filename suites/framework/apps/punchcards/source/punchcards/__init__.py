"""A weaving mill's archive of punched cards."""
