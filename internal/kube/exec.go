package kube

// Exec is a command line to run in a container.
type Exec struct {
	// Pod is the whole object, as it was just before.
	Pod       Object
	Container string
	Command   []string
	// User is the one to impersonate, if any.
	User string
}

// The bounds on what is kept of a command's output: the end of each stream.
const (
	MaxExecStdout = 64 << 10
	MaxExecStderr = 4 << 10
)

// ExecState is how an [Exec] that was started stands.
type ExecState struct {
	Exec
	Running bool
	// Lost means that the connection ended with no word of how the command had.
	Lost     bool
	ExitCode int
	// Failure is the container runtime's word, if it gave one in place of an exit code.
	Failure        string
	Stdout, Stderr []byte
	// Cut means that there was more standard output than is kept.
	Cut bool
}
