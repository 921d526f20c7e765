version: "2"

run:
  timeout: 20m
  relative-path-mode: cfg

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    # Imports go one way: cmd, deploy, workers, then bridge or projections, then engine, workflow,
    # events and internal. An import must pass every rule that covers its file, so a new package
    # keeps to its folder's layer. A path that ends in $ is one package, and any other a whole tree.
    # Tests are exempt.
    depguard:
      rules:
        # A folder with no rule below may import nothing of ours. The commands and the benchmark may import anything.
        unlisted:
          list-mode: lax
          files:
            - $all
            - "!$test"
            - "!${config-path}/cmd/**"
            - "!${config-path}/deploy/**"
            - "!${config-path}/workers/**"
            - "!${config-path}/bridge/**"
            - "!${config-path}/projections/**"
            - "!${config-path}/engine/**"
            - "!${config-path}/events/**"
            - "!${config-path}/internal/**"
            - "!${config-path}/examples/**"
            - "!${config-path}/bench/**"
          deny: &ours
            - pkg: github.com/reckon-dev/reckon
              desc: imports go one way, and .golangci.yml lists what each layer may import
        deploy:
          list-mode: lax
          files: ["${config-path}/deploy/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/deploy
            - github.com/reckon-dev/reckon/workers
            - github.com/reckon-dev/reckon/bridge
            - github.com/reckon-dev/reckon/projections
            - github.com/reckon-dev/reckon/engine
            - github.com/reckon-dev/reckon/events
            - github.com/reckon-dev/reckon/internal
          deny: *ours
        # servertest is left out, since it starts a local cluster for tests.
        workers:
          list-mode: lax
          files: ["${config-path}/workers/**", "!${config-path}/workers/server/servertest/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/workers
            - github.com/reckon-dev/reckon/bridge
            - github.com/reckon-dev/reckon/projections
            - github.com/reckon-dev/reckon/engine
            - github.com/reckon-dev/reckon/events
            - github.com/reckon-dev/reckon/internal
          deny: *ours
        bridge:
          list-mode: lax
          files: ["${config-path}/bridge/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/bridge
            - github.com/reckon-dev/reckon/events
            - github.com/reckon-dev/reckon/internal
          deny: *ours
        projections:
          list-mode: lax
          files: ["${config-path}/projections/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/projections
            - github.com/reckon-dev/reckon/engine
            - github.com/reckon-dev/reckon/events
            - github.com/reckon-dev/reckon/internal
          deny: *ours
        engine:
          list-mode: lax
          files: ["${config-path}/engine/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/engine
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/events/kubenames$
            - github.com/reckon-dev/reckon/internal
          deny: *ours
        workflow:
          list-mode: lax
          files: ["${config-path}/engine/workflow/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/engine/workflow
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/internal/charts$
            - github.com/reckon-dev/reckon/internal/kube$
          deny: *ours
        events:
          list-mode: lax
          files: ["${config-path}/events/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/events
            - github.com/reckon-dev/reckon/internal
          deny: *ours
        internal:
          list-mode: lax
          files: ["${config-path}/internal/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/internal
          deny: *ours
        # The examples use only what is promised to users.
        examples:
          list-mode: lax
          files: ["${config-path}/examples/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/workers/handler
          deny: *ours
        # These do no I/O, so they import nothing of ours that does.
        pure:
          list-mode: lax
          files: ["${config-path}/engine/*.go", "${config-path}/engine/rollout/**", "${config-path}/projections/*.go", "${config-path}/projections/story/**", "${config-path}/events/kubenames/**", "${config-path}/internal/kube/*.go", "${config-path}/internal/packed/*.go", "${config-path}/internal/shell/*.go", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/projections$
            - github.com/reckon-dev/reckon/projections/story$
            - github.com/reckon-dev/reckon/engine$
            - github.com/reckon-dev/reckon/engine/rollout$
            - github.com/reckon-dev/reckon/engine/workflow
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/events/kubenames$
            - github.com/reckon-dev/reckon/internal/charts$
            - github.com/reckon-dev/reckon/internal/kube$
            - github.com/reckon-dev/reckon/internal/packed$
            - github.com/reckon-dev/reckon/internal/shell$
          deny: *ours
        # The simulator runs these, so they reach a cluster only through kube.Cluster.
        simulated:
          list-mode: lax
          files: ["${config-path}/workers/*.go", "${config-path}/workers/internal/executor/**", "${config-path}/workers/internal/controllers/**", "${config-path}/bridge/*.go", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/workers/handler$
            - github.com/reckon-dev/reckon/workers/internal/controllers$
            - github.com/reckon-dev/reckon/workers/internal/executor$
            - github.com/reckon-dev/reckon/projections$
            - github.com/reckon-dev/reckon/engine$
            - github.com/reckon-dev/reckon/engine/rollout$
            - github.com/reckon-dev/reckon/engine/workflow
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/events/kubenames$
            - github.com/reckon-dev/reckon/events/scrub$
            - github.com/reckon-dev/reckon/events/store$
            - github.com/reckon-dev/reckon/internal/charts$
            - github.com/reckon-dev/reckon/internal/kube$
            - github.com/reckon-dev/reckon/internal/packed$
          deny: *ours
        light:
          list-mode: lax
          files: ["${config-path}/workers/handler/*.go", "${config-path}/events/*.go", "!$test"]
          deny:
            - pkg: github.com/reckon-dev/reckon
              desc: users import this package, so it stays light
            - pkg: k8s.io
              desc: users import this package, so it stays light
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (io.WriteCloser).Close
        - (*os.File).Close
        - (net.Conn).Close
        - (net.Listener).Close
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
        - name: waitgroup-by-value

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/reckon-dev/reckon]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
