package helm

import (
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// A parent and its child are one executable, so these need no versions.

type task int

const (
	taskRender task = iota
	taskReadRelease
	taskWriteRelease
	taskReadContents
	// taskAnswer is no job of its own, but answers a lookup of the one under way.
	taskAnswer
)

// job is what a parent sends to a child.
type job struct {
	Task   task
	Limits limits

	Archive      []byte
	Release      charts.Release
	Values       separatedValues
	Capabilities charts.Capabilities
	Upgrade      bool
	StandIns     bool
	Replay       map[int]string
	// Secret is the release Secret to read.
	Secret []byte

	// Found and LookupFailed are the answer to a lookup.
	Found        []byte
	LookupFailed bool
}

// reply is what a child sends to its parent: a lookup, or the end of the job.
type reply struct {
	Lookup *kube.Name

	Err     *charts.Error
	Release charts.Release
	// JSON is the values of a release that was read, the Secret that was written, or a chart's contents.
	JSON []byte
}
