# Two workers on PostgreSQL and a Chroma server. docs/deployment.md gives the steps.
services:
  ctxmode:
    build: .
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    environment:
      CTXMODE_STORE: postgresql://ctxmode@postgres/ctxmode
      CTXMODE_CHROMA: http://chroma:8000
      # Apart from the URL, a password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    ports: ["127.0.0.1:8000:8000"]
    networks: [default, private]
    depends_on:
      postgres: {condition: service_healthy}
      chroma: {condition: service_started}
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: ctxmode
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ctxmode]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [private]
    restart: unless-stopped

  # Chroma has no authentication, so it publishes no port. It is built like the workers, so their versions match.
  chroma:
    build: .
    entrypoint: [chroma, run, --path, /data/chroma, --host, 0.0.0.0, --port, "8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/api/v2/heartbeat')"]
    volumes: ["chroma:/data"]
    networks: [private]
    restart: unless-stopped

networks:
  private:
    internal: true

volumes:
  postgres:
  chroma:
