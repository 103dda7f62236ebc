"""Qdrant, FAISS and the store servers, each kept as a mirror of a rows file.

None of them can be copied at one moment, swapped by a rename, or read in order of age, and Hy-Memory's FAISS files
do not survive a kill. So every row is first committed to a SQLite file in the bank. The store gets it next, and
answers the searches. Undo, snapshots, restores and repairs then work on files, as they do for embedded Chroma.
"""
