FROM {{base_image}}
WORKDIR /app
COPY workspace/ ./
{{setup}}