# A team's Postgres and daemon, Caddy for TLS in front of it, and a first worker. docs/workers.md says how to run it.
x-minionry: &minionry
  build: ../..
  init: true
  restart: unless-stopped

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    command: >-
      postgres -c max_connections=500
      -c ssl=on -c ssl_cert_file=/tls/server.crt -c ssl_key_file=/tls/server.key
    environment:
      POSTGRES_USER: minionry
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?letters and digits only}
    ports:
      - "${POSTGRES_ADDRESS:-127.0.0.1}:5432:5432" # for workers elsewhere: this host's address on your private network
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./tls:/tls:ro
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username minionry
      interval: 2s

  daemon:
    <<: *minionry
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      MINIONRY_DATABASE_URL: &database postgresql://minionry:${POSTGRES_PASSWORD}@postgres/minionry?sslmode=require
      HOST_WORKSPACE_ROOT: ${HOST_WORKSPACE_ROOT:?the folder that holds your projects}
    volumes:
      - ${HOST_WORKSPACE_ROOT}:/workspace
      - daemon:/state
    healthcheck:
      test: ["CMD", "python3", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9042/health')"]
      interval: 5s

  caddy:
    image: caddy:2
    restart: unless-stopped
    command: caddy reverse-proxy --from ${MINIONRY_DOMAIN:?the daemon's public name} --to daemon:9042
    ports: ["80:80", "443:443"]
    volumes:
      - caddy:/data

  worker:
    <<: *minionry
    command: minionry worker --name first
    depends_on:
      daemon:
        condition: service_healthy
    environment:
      MINIONRY_DATABASE_URL: *database
      MINIONRY_HOST: 127.0.0.1
      # Passed on only if they are set.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    volumes:
      - worker:/state
      - worker-trees:/workspace

volumes:
  postgres:
  daemon:
  caddy:
  worker:
  worker-trees:
