"""Running a study: creating and changing it, and its status."""
