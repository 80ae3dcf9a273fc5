"""Pages for people: respondents, analysts and admins."""
