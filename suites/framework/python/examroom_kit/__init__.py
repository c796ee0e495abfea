"""Seeds a Django project's database, and serves the project or its port on a Unix socket."""

DATABASE = "db.sqlite3"
MEDIA = "db-media"
SERVER_SOCKET = "server.sock"
STOP_SOCKET = "stop.sock"
