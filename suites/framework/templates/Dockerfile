FROM python:{{python}}-slim
ENV LANG=C.UTF-8 TZ=UTC
COPY requirements.txt /opt/requirements.txt
RUN pip install --no-cache-dir --only-binary :all: --requirement /opt/requirements.txt
WORKDIR {{workdir}}
COPY workspace/ ./
