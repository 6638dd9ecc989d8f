"""The parts of the catalogue: its tables, connections, transactions and queries."""
