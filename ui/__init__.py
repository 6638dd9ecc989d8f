"""The command line and the app: the only code that prints or exits."""
