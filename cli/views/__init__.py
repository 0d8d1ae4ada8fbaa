"""How answers are laid out in the terminal."""
