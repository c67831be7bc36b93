FROM python:3.11-slim

# LightGBM's wheel needs the system's OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists
RUN useradd --create-home tuner
COPY pyproject.toml README.md /source/
COPY tuner /source/tuner
COPY api /source/api
COPY migrations /source/migrations
RUN pip install --no-cache-dir "/source[dask]" && rm -r /source

USER tuner
WORKDIR /home/tuner
EXPOSE 8000
# Serving beyond loopback needs TUNER_TOKEN or a key.
CMD ["tuner", "serve", "--host", "0.0.0.0"]
