# examroom itself. See docs/containerfile.md for the flags that a room needs inside a container.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
# The path in the context of a binary to take instead of compiling one.
ARG BINARY=
WORKDIR /source
COPY . .
RUN if [ -n "$BINARY" ]; then install -D "$BINARY" /built/bin/examroom; \
    else cargo install --locked --path . --root /built; fi

FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home examroom \
    && install -d -o examroom -g examroom /work
COPY --from=build /built/bin/examroom /usr/local/bin/examroom
USER 1000:1000
ENV HOME=/home/examroom
# A room's overlay cannot be written on the container's own.
VOLUME /home/examroom
WORKDIR /work
ENTRYPOINT ["examroom"]
CMD ["--help"]
