# The pods' image. Its programs are what a room has, so add those that your agents and tasks need.
# Build it in a folder that holds the `examroom` binary.
FROM debian:stable-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git && rm -rf /var/lib/apt/lists/*
COPY examroom /usr/local/bin/examroom
