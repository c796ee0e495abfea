FROM maven:3.9-eclipse-temurin-{{target_jdk}}
ENV LANG=C.UTF-8 TZ=UTC
WORKDIR {{workdir}}
COPY workspace/ ./
