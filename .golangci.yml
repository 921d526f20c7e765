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
    # Which of our own packages each layer may import. The rest of internal/,
    # and cmd/, may import anything. Tests are exempt.
    depguard:
      rules:
        events:
          list-mode: lax
          files: ["${config-path}/events/*.go", "!$test"]
          deny: &ours
            - pkg: github.com/reckon-dev/reckon
              desc: the layers allow only what this rule lists in .golangci.yml
        store:
          list-mode: lax
          files: ["${config-path}/events/store/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/events$
          deny: *ours
        workflow:
          list-mode: lax
          files: ["${config-path}/engine/workflow/**", "!$test"]
          deny: *ours
        engine:
          list-mode: lax
          files: ["${config-path}/engine/*.go", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/engine/workflow$
          deny: *ours
        projections:
          list-mode: lax
          files: ["${config-path}/projections/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/engine$
            - github.com/reckon-dev/reckon/engine/workflow$
          deny: *ours
        bridge:
          list-mode: lax
          files: ["${config-path}/bridge/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/events/store$
            - github.com/reckon-dev/reckon/internal/clock$
            - github.com/reckon-dev/reckon/internal/kube$
          deny: *ours
        workers:
          list-mode: lax
          files: ["${config-path}/workers/*.go", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/events/store$
            - github.com/reckon-dev/reckon/engine$
            - github.com/reckon-dev/reckon/engine/workflow$
            - github.com/reckon-dev/reckon/projections$
            - github.com/reckon-dev/reckon/bridge$
            - github.com/reckon-dev/reckon/internal/clock$
            - github.com/reckon-dev/reckon/internal/kube$
            - github.com/reckon-dev/reckon/workers/executor$
            - github.com/reckon-dev/reckon/workers/controllers$
          deny: *ours
        executor:
          list-mode: lax
          files: ["${config-path}/workers/executor/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/events/store$
            - github.com/reckon-dev/reckon/internal/kube$
            - github.com/reckon-dev/reckon/internal/scrub$
            - github.com/reckon-dev/reckon/workers/handler$
          deny: *ours
        controllers:
          list-mode: lax
          files: ["${config-path}/workers/controllers/**", "!$test"]
          allow:
            - github.com/reckon-dev/reckon/events$
            - github.com/reckon-dev/reckon/events/store$
            - github.com/reckon-dev/reckon/engine$
            - github.com/reckon-dev/reckon/engine/workflow$
            - github.com/reckon-dev/reckon/projections$
            - github.com/reckon-dev/reckon/internal/kube$
            - github.com/reckon-dev/reckon/workers/executor$
          deny: *ours
        handler:
          list-mode: lax
          files: ["${config-path}/workers/handler/**", "!$test"]
          deny:
            - pkg: github.com/reckon-dev/reckon
              desc: users import this package, so it stays light
            - pkg: k8s.io
              desc: users import this package, so it stays light
        kube:
          list-mode: lax
          files: ["${config-path}/internal/kube/**", "!$test"]
          deny: *ours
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
