"""The networks that turn words or characters into vectors."""
