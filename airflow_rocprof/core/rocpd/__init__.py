"""Find, check, merge, summarise and write rocpd databases."""
