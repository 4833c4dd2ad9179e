"""Splitting an unfinished command line into words. Nothing in it is expanded or run."""

import re


class Line:
    """The last of `words` is the one being typed. `quote` is the mark that is still open in it, if any."""

    def __init__(self, text: str) -> None:
        self.words, self.quote, self.ends_in_backslash = [""], "", False
        targets = set()  # the places of the words that follow a < or a >
        begun = False
        for char in text:
            if self.ends_in_backslash:
                kept = self.quote == '"' and char not in '$`"\\\n'
                self.words[-1] += "\\" * kept + char * (char != "\n")
                self.ends_in_backslash, begun = False, begun or char != "\n"
            elif char == "\\" and self.quote != "'":
                self.ends_in_backslash = True
            elif char == self.quote or (char in "'\"" and not self.quote):
                self.quote, begun = "" if self.quote else char, True
            elif self.quote or char not in " \t\n<>":
                self.words[-1] += char
                begun = True
            else:
                if char in "<>" and self.words[-1].isdecimal():
                    self.words[-1] = ""
                elif begun:
                    self.words.append("")
                if char in "<>":
                    targets.add(len(self.words) - 1)
                begun = False
        self.redirects = len(self.words) - 1 in targets
        self.words[:-1] = [word for place, word in enumerate(self.words[:-1]) if place not in targets]
        while len(self.words) > 1 and re.match(r"\w+=", self.words[0]):
            del self.words[0]
