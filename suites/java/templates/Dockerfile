FROM maven:3.9-eclipse-temurin-{{target_jdk}}
RUN command -v python3 || { apt-get update && apt-get install -y --no-install-recommends python3; }
ENV LANG=C.UTF-8 TZ=UTC
WORKDIR {{workdir}}
COPY workspace/ ./
