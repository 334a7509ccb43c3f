# `streamart serve` in a container. From the root of a clone:
#
#   docker build -f examples/Dockerfile -t streamart .
#   export STREAMART_TOKEN=$(openssl rand -hex 24)
#   docker run -p 127.0.0.1:8000:8000 -e STREAMART_TOKEN -v pumps:/data streamart --target fault --id id

FROM python:3.14-slim

COPY pyproject.toml README.md LICENSE /src/
COPY streamart /src/streamart
RUN pip install --no-cache-dir "/src[mqtt,kafka]" \
    && useradd --system --uid 10001 streamart \
    && install -d -o streamart /data

# A container loads the fastest of these targets that its CPU supports. If it supports none, the
# first start compiles into XDG_CACHE_HOME.
RUN if [ "$(uname -m)" = x86_64 ]; \
    then streamart compile --cpu x86-64-v3 --cpu x86-64-v4; \
    else streamart compile --cpu generic; fi

USER streamart
VOLUME /data
ENV XDG_CACHE_HOME=/data/cache
EXPOSE 8000

HEALTHCHECK --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]

# A published port does not reach the container's loopback address, so the server listens on all
# interfaces, which requires STREAMART_TOKEN.
ENTRYPOINT ["streamart", "serve", "--state", "/data/model.state", "--host", "0.0.0.0"]
