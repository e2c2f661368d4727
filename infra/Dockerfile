# From the repository's root: docker build -f infra/Dockerfile -t baton .
# docs/operations.md says how to run it.

# Any Debian or Ubuntu image with Node and npm.
ARG BASE=node:24-bookworm-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
# The second install leaves the locked dependencies, less the tools and the links to the bundled workspaces.
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund \
  && npm run build \
  && npm ci --omit=dev --workspaces=false --ignore-scripts --no-audit --no-fund

FROM ${BASE}
RUN apt-get update \
  && apt-get install --yes --no-install-recommends openssh-client redis-server tini \
  && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/baton
COPY --from=build /source/node_modules node_modules
COPY --from=build /source/package.json /source/LICENSE ./
COPY --from=build /source/dist dist
RUN ln -s /opt/baton/dist/baton.js /usr/local/bin/baton

# It stays root: whoever may use Docker's socket has that power anyway.
ENV BATON_DATA_DIR=/var/lib/baton
VOLUME /var/lib/baton
WORKDIR /work
ENTRYPOINT ["tini", "--", "baton"]
CMD ["serve"]
