"""`make soak`: real agents through random edits and faults, with a witness that sees every version of every Node."""
