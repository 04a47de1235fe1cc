"""Detection of faces, landmarks and body joints."""
