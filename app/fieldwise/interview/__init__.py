"""What one person sees and in what order, given their answers so far. Nothing here touches the database."""
