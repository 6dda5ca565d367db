FROM python:3.11-slim-bookworm

COPY requirements.txt pyproject.toml README.md /source/
COPY dags /source/dags
COPY plugins /source/plugins
COPY include /source/include
# pycld2 has no wheel for Linux on ARM, where pip compiles it.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ \
    && pip install --no-cache-dir --constraint /source/requirements.txt "/source[cluster]" \
    && apt-get purge --yes --auto-remove g++ && rm -rf /var/lib/apt/lists/*

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 50000 crowdtrace \
    && install --directory --owner crowdtrace --mode 700 \
        /crowdtrace /crowdtrace/airflow /crowdtrace/home /crowdtrace/logs /crowdtrace/staging

USER 50000
WORKDIR /crowdtrace
