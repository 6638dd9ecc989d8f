"""The parts of the catalogue: its tables, transactions and edits."""
