FROM python:3.11-slim

RUN useradd --create-home tuner
COPY pyproject.toml README.md /source/
COPY tuner /source/tuner
COPY api /source/api
COPY migrations /source/migrations
RUN pip install --no-cache-dir "/source[dask]" && rm -r /source

USER tuner
WORKDIR /home/tuner
EXPOSE 8000
# Serving beyond loopback needs TUNER_TOKEN.
CMD ["tuner", "serve", "--host", "0.0.0.0"]
