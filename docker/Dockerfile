# Every component that needs no GPU. Build from the project's root.
FROM python:3.12.13-slim-bookworm

ARG PIP_NO_CACHE_DIR=1
ARG UV_NO_CACHE=1
ARG UV_COMPILE_BYTECODE=1

COPY README.md pyproject.toml /opt/source/
COPY airflow_rocprof /opt/source/airflow_rocprof/
COPY docker/install.sh docker/requirements.txt /opt/source/docker/
RUN sh /opt/source/docker/install.sh python3.12 /opt/airflow-venv

RUN useradd --uid 50000 --user-group --create-home --home-dir /opt/airflow airflow
ENV AIRFLOW_HOME=/opt/airflow PATH=/opt/airflow-venv/bin:$PATH
WORKDIR /opt/airflow
USER 50000:50000
CMD ["airflow", "version"]
