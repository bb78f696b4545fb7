FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY estimators estimators
RUN python -m venv /opt/densio \
    && /opt/densio/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home densio \
    && install -d -o densio /data /var/cache/densio
COPY --from=build /opt/densio /opt/densio
ENV PATH=/opt/densio/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/densio \
    DENSIO_DATA_DIR=/data \
    DENSIO_HOST=0.0.0.0 \
    DENSIO_PORT=8000
USER 10001
WORKDIR /data
# The models are compiled for the processor that builds the image. On another, the first start
# compiles them again, which is why the cache stays writable.
RUN densio compile
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.environ[\"DENSIO_PORT\"]}/healthz')"]
ENTRYPOINT ["densio"]
CMD ["serve"]
