# From the project's root: docker build -f deploy/Dockerfile -t lahar:0.1.0 .
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/lahar && /opt/lahar/bin/pip install --no-cache-dir '/source[cluster,postgres]'

FROM python:3.12-slim
COPY --from=build /opt/lahar /opt/lahar
ENV PATH=/opt/lahar/bin:$PATH XDG_CACHE_HOME=/tmp/cache
USER 65532:65532
ENTRYPOINT ["lahar"]
