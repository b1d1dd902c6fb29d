# Build from the repository's root: docker build -f deploy/Dockerfile -t solver-portfolio .
FROM python:3.11-slim

RUN useradd --system --create-home --uid 10001 portfolio \
    && install -d -o portfolio -m 700 /state /keys /cache

WORKDIR /src
COPY pyproject.toml README.md requirements-dev.txt ./
COPY portfolio portfolio
COPY plugins plugins
COPY protocol protocol
# The lock file only pins versions here. It installs nothing.
RUN pip install --no-cache-dir --constraint requirements-dev.txt .

USER 10001
WORKDIR /home/portfolio
ENV NUMBA_CACHE_DIR=/cache
# Listing the engines compiles their kernels, so that no job waits for that.
RUN portfolio engines

VOLUME /state
EXPOSE 5555 9464
HEALTHCHECK --start-period=60s CMD ["portfolio", "health", "--connect", "ipc:///state/daemon.sock"]
ENTRYPOINT ["portfolio"]
CMD ["serve", "--state-dir", "/state"]
