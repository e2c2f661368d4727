# README.md says how to run this.
name: shop

x-app: &app
  build: app
  read_only: true
  secrets: [db_password]

services:
  proxy:
    image: nginx:stable
    ports:
      - ${SHOP_PORT:-8080}:80
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    networks: [front]
    depends_on:
      app: { condition: service_healthy }
    deploy:
      update_config: { order: start-first }
    x-baton:
      ready: { http: /proxy-health, port: 80 }

  app:
    <<: *app
    command: [node, server.mjs]
    networks: [front, back]
    depends_on:
      migrate: { condition: service_completed_successfully }
    deploy:
      replicas: 2
      update_config: { order: start-first }
    x-baton:
      ready: { http: /health, port: 3000 }

  worker:
    <<: *app
    command: [node, worker.mjs]
    networks: [back]
    depends_on:
      migrate: { condition: service_completed_successfully }

  migrate:
    <<: *app
    command: [node, migrate.mjs]
    restart: "no"
    secrets: [db_password, db_admin_password]
    networks: [back]
    depends_on:
      db: { condition: service_healthy }

  db:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/db_admin_password
    secrets: [db_admin_password]
    volumes:
      - data:/var/lib/postgresql/data
    networks: [back]
    healthcheck:
      # Over TCP, since the server that first sets up the data listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      start_period: 2m

networks:
  front:
  back:
    internal: true

volumes:
  data:

secrets:
  db_password:
    file: db_password.txt
  db_admin_password:
    file: db_admin_password.txt
