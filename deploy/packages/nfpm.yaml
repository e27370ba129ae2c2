# For scripts/dist.sh, which sets the variables.
name: openshell-fence
version: ${VERSION}
arch: ${ARCH}
section: devel
maintainer: The OpenShell in Go maintainers <maintainers@example.com>
license: Apache-2.0
description: |-
  Sandboxes for AI agents, with the network behind a policy and the keys outside
  An independent implementation of the design of NVIDIA OpenShell.
# Both have /usr/bin/openshell.
conflicts: [openshell]
recommends: [ca-certificates]
contents:
  - {src: "${TREE}/bin", dst: /usr/bin, type: tree, expand: true}
  - {src: "${TREE}/lib/openshell", dst: /usr/lib/openshell, type: tree, expand: true}
  - {src: "${TREE}/share/doc/openshell", dst: /usr/share/doc/openshell, type: tree, expand: true}
  - {src: "${TREE}/share/bash-completion/completions/openshell", dst: /usr/share/bash-completion/completions/openshell, expand: true}
  - {src: "${TREE}/share/fish/vendor_completions.d/openshell.fish", dst: /usr/share/fish/vendor_completions.d/openshell.fish, expand: true}
  - {src: "${TREE}/share/zsh/site-functions/_openshell", dst: /usr/share/zsh/vendor-completions/_openshell, expand: true, packager: deb}
  - {src: "${TREE}/share/zsh/site-functions/_openshell", dst: /usr/share/zsh/site-functions/_openshell, expand: true, packager: rpm}
  - {src: cli/internal/apparmor/openshell, dst: /usr/share/doc/openshell/apparmor-profile}
scripts:
  postinstall: deploy/packages/postinstall.sh
  postremove: deploy/packages/postremove.sh
rpm:
  buildhost: localhost
overrides:
  deb:
    depends: [libz3-4]
  rpm:
    depends: [z3-libs]
