# `npm start` builds this image and deploys this file. To see an update lose no request, keep
#   while curl -s http://127.0.0.1:8080; do sleep 0.2; done
# running, and in another terminal:
#   GREETING=Goodbye ./dist/baton.js deploy -c examples/hello/compose.yaml hello
name: hello

services:
  web:
    image: baton-hello:1
    pull_policy: never
    environment:
      GREETING: ${GREETING:-Hello}
    ports:
      - 127.0.0.1:${HELLO_PORT:-8080}:80
    deploy:
      # With no `replicas`, a deploy keeps the count that `baton scale` set.
      update_config:
        order: start-first
    x-baton:
      ready: { http: /health, port: 80 }
