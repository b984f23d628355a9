"""What a user asks for in one call: train, distill, review and suggest."""
