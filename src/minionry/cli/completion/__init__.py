"""Tab in a shell. Each `init.*` script hands the line to `minionry --complete`, and offers what that prints."""

SHELLS = ("bash", "zsh", "fish")
