"""Field a recorded or a made-up survey through a real service, over HTTP."""
