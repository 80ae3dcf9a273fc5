"""Who is asked what. Nothing here touches the database, so the simulator runs the same code as the service."""
