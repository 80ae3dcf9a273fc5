"""The pages on which a study is set up, fielded and read. Their forms run the same commands as the API."""
