"""The JSON API of `graindex serve`, and what it shares with the app.

- Shared: `listening` opens the port and runs the server, `guard` decides who gets in, and `heap`
  returns freed memory to the system.
- `server` puts the API together from its `routes`, whose parameters and answers are in `schemas`.
- `lanes` bound the work that may wait. `uploads` reads a request's image, and `describers` decode
  it in processes of their own.
"""
