FROM python:3.11-slim AS build
RUN python -m venv /opt/ctxmode
COPY . /source
RUN /opt/ctxmode/bin/pip install --no-cache-dir "/source[server,postgres,documents]"
# The first write downloads and converts the model. Doing it here lets a container start without a network.
ENV CTXMODE_CACHE=/models
RUN /opt/ctxmode/bin/ctxmode add --store /tmp/store "My budget must not exceed 500."

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home ctxmode && install -d -o ctxmode /data
COPY --from=build /opt/ctxmode /opt/ctxmode
COPY --from=build --chown=ctxmode /models /models
ENV PATH=/opt/ctxmode/bin:$PATH CTXMODE_CACHE=/models CTXMODE_STORE=/data/store
USER ctxmode
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ready')"]
ENTRYPOINT ["ctxmode"]
CMD ["serve", "--host", "0.0.0.0"]
