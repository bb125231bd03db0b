name: Install Outcrop
description: Installs a release of the outcrop command on a Linux or macOS runner, and adds it to PATH.

inputs:
  version:
    description: Such as 0.2.0, or latest. The default is the version of the action itself.
    default: ""
  releases:
    description: The URL of a copy of the releases. The default is the action's own repository.
    default: ""

runs:
  using: composite
  steps:
    - shell: sh
      env:
        VERSION: ${{ inputs.version }}
        RELEASES: ${{ inputs.releases }}
        # Empty with `uses: ./`.
        REPOSITORY: ${{ github.action_repository }}
      run: |
        # Not the action's ref, which may be a commit.
        own_version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml" | head -n 1)
        export OUTCROP_VERSION="${VERSION:-$own_version}"
        export OUTCROP_RELEASES="${RELEASES:-$GITHUB_SERVER_URL/${REPOSITORY:-$GITHUB_REPOSITORY}/releases}"
        export OUTCROP_INSTALL_DIR="$RUNNER_TEMP/outcrop-bin"
        PATH="$PATH:$OUTCROP_INSTALL_DIR" sh "$GITHUB_ACTION_PATH/scripts/install"
        echo "$OUTCROP_INSTALL_DIR" >>"$GITHUB_PATH"
