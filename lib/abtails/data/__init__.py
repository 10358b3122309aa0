"""From a user's files to the results that can be trusted."""
