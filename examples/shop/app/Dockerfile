ARG BASE=node:22-slim
FROM $BASE
WORKDIR /app
# The dependencies come first, so that a change to the code ships only the last layer.
COPY package.json .
RUN ["npm", "install", "--omit=dev"]
COPY . .
USER 1000
