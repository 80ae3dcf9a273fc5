"""What goes to the client: the table book and the methods statement."""
