"""The routes, by topic. Each checks rights, calls the library and holds no logic of its own."""
