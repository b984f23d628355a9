"""Facts about text that need no model: sentences, tag schemes, frames and languages."""
