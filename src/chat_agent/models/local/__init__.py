"""The model that runs in this process when no endpoint is set. Needs the `local` extra."""
