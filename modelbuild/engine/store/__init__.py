"""Files by content, and what each step made of them."""
