# PostgreSQL, Redis and two workers. docs/deployment.md says what goes into .env.
name: handrail

services:
  server:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 70s
    env_file: .env
    environment:
      DATABASE_URL: &database postgresql://handrail:${POSTGRES_PASSWORD:?Set it in .env}@postgres/handrail
      HANDRAIL_STORE: *database
      REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis/0
      HANDRAIL_MODEL: ${HANDRAIL_MODEL:?Set it in .env}
      HANDRAIL_TOKENS: /etc/handrail/tokens
      SERVER_URL: ${SERVER_URL:-http://127.0.0.1:2026}
    volumes:
      - ./users:/etc/handrail:ro # the folder, since `handrail token` replaces the file
    ports:
      - ${LISTEN_ON:-127.0.0.1}:2026:2026
    networks: [default, data]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }

  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, --max_connections=150]
    environment:
      POSTGRES_USER: handrail
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
    networks: [data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=handrail]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped
    user: redis
    # The password goes in through stdin, since every user of the host can read a command line.
    command: [sh, -c, "exec redis-server - --save '' <<END\nrequirepass $$REDISCLI_AUTH\nEND"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    networks: [data]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

networks:
  data:
    internal: true

volumes:
  postgres:
