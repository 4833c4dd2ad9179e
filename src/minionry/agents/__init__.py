"""The programs that do the work, behind one Protocol."""
