name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: { fetch-depth: 0 } # The upgrade test builds an earlier release from the history.
      - uses: actions/setup-node@v5
        with: { node-version: 20, cache: npm }
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the sandbox's user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - run: npm run test:all -- test/e2e/core test/e2e/extended
      - run: npm run test:browser
      - run: npm run test:package
      - run: npm run test:upgrade
      - name: Keep the sandboxes' logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: |
            .test-run/*/.sandbox/logs
            .test-run/*/.sandbox/pods
          include-hidden-files: true

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Publish the image and the charts
        run: |
          version=${GITHUB_REF_NAME#v}
          if [ "$version" != "$(jq --raw-output .version package.json)" ]; then
            echo "the tag is not the version in package.json" >&2
            exit 1
          fi
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}

          docker buildx build --file deploy/Dockerfile --platform linux/amd64,linux/arm64 \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$registry/shardgate:$version" --push .

          sed -i -E "s|(repository\"?: )\"shardgate\"|\1\"$registry/shardgate\"|" \
            charts/shard/values.yaml charts/shard/files/defaults.json
          helm package charts/platform charts/shard --destination packaged
          for chart in packaged/*.tgz; do helm push "$chart" "oci://$registry/charts"; done
