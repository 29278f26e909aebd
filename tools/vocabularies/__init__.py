"""Published vocabularies that come without a tokenizer.json."""
