# A GitHub Actions workflow for your app's repository. Copy it to .github/workflows/, and set:
#
#   secret   BATON_TOKEN     from: baton token create ci --stack shop
#   secret   REGISTRY_TOKEN  a lasting token that may read packages. Nodes pull with it later too, when they heal.
#   variable BATON_URL       the API's https:// address
#   variable BATON_PACKAGE   the URL of Baton's tarball or git repository, at the server's version
#
# In compose.yaml, the service has `image: ${IMAGE}`.
name: deploy

on:
  push:
    branches: [main]

# One at a time, so that an older commit is never deployed after a newer one.
concurrency: deploy

permissions:
  contents: read
  packages: write

jobs:
  deploy:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24

      - name: Build and push the image
        env:
          PASSWORD: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_SHA"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$PASSWORD"
          docker build --tag "$image" .
          docker push "$image"
          echo "IMAGE=$image" >> "$GITHUB_ENV"

      # Baton passes this login on to the nodes. The job's own token would end with the job.
      - name: Log in for the nodes
        env:
          PASSWORD: ${{ secrets.REGISTRY_TOKEN }}
        run: docker login ghcr.io --username "$GITHUB_REPOSITORY_OWNER" --password-stdin <<< "$PASSWORD"

      # It exits 0 only once the whole release is ready. A bad one is rolled back, and the job fails with the reason.
      - name: Deploy
        env:
          BATON_URL: ${{ vars.BATON_URL }}
          BATON_TOKEN: ${{ secrets.BATON_TOKEN }}
          BATON_PACKAGE: ${{ vars.BATON_PACKAGE }}
        run: |
          tarball=$(cd "$RUNNER_TEMP" && npm pack --silent --allow-git=all --allow-remote=all "$BATON_PACKAGE")
          npm install --prefix "$RUNNER_TEMP/baton" "$RUNNER_TEMP/$tarball"
          export PATH="$RUNNER_TEMP/baton/node_modules/.bin:$PATH"
          baton plan -c compose.yaml shop
          baton deploy -c compose.yaml --prune shop
