"""Reading files, cutting them into chunks, and listing folders."""
