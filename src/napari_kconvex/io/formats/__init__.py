"""One file format a module. Each is imported, with its library, only when such a file is used."""
