"""What a modeller does around a fit: checks, a look inside, scenarios, comparisons and reports."""
