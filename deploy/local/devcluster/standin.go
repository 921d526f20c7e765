package devcluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// A StandIn plays a cluster's one node and its volume provisioner. It reports
// pods as running, ready or finished, though no container runs.
type StandIn struct {
	bindAll bool
	// exposed has an address for each podPort.
	exposed sync.Map

	mu      sync.Mutex
	rules   []*Rule
	runs    []JobRun
	execs   []ExecRun
	ran     map[types.UID]bool
	pods    map[types.UID]*podRecord
	revisit func() // has every pod looked at again; nil before the first start
}

// A JobRun is a pod of a Job that the stand-in started.
type JobRun struct {
	Namespace, Job, Pod string
	JobUID              types.UID
}

// podRecord is what a kubelet would remember of a pod, with times that the API server would round to seconds.
type podRecord struct {
	// started is when the containers last did, and restartAt when they will again, if they have crashed.
	started, restartAt, deleted time.Time
	restarts                    int32
	lastCrash                   *corev1.ContainerStateTerminated
}

// AddRule makes rule decide for the pods to which it applies, ahead of earlier
// rules, annotations and image names. Adding or removing a rule also affects
// pods that exist, unless they have finished.
func (s *StandIn) AddRule(rule Rule) (remove func()) {
	s.changeRules(func() { s.rules = append([]*Rule{&rule}, s.rules...) })
	return func() {
		s.changeRules(func() {
			s.rules = slices.DeleteFunc(slices.Clone(s.rules), func(r *Rule) bool { return r == &rule })
		})
	}
}

// JobRuns lists the pods of Jobs started in a namespace, or in all if it is
// empty, oldest first. A pod stays listed after it is deleted.
func (s *StandIn) JobRuns(namespace string) []JobRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.runs), func(run JobRun) bool {
		return namespace != "" && run.Namespace != namespace
	})
}

func (s *StandIn) changeRules(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if s.revisit != nil {
		s.revisit()
	}
}

func (s *StandIn) behavior(pod *corev1.Pod) (Behavior, error) {
	s.mu.Lock()
	rules := s.rules
	s.mu.Unlock()
	for _, rule := range rules {
		if behavior, applies := (*rule)(pod); applies {
			return behavior, nil
		}
	}
	return declaredBehavior(pod)
}

// noteRun lists a Job's pod among those that were started.
func (s *StandIn) noteRun(pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if job := jobOf(pod); job != nil && !s.ran[pod.UID] {
		s.ran[pod.UID] = true
		s.runs = append(s.runs, JobRun{Namespace: pod.Namespace, Job: job.Name, Pod: pod.Name, JobUID: job.UID})
	}
}

func jobOf(pod *corev1.Pod) *metav1.OwnerReference {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "Job" {
		return owner
	}
	return nil
}

// record needs no lock once it is returned, since one worker at a time tends a pod.
func (s *StandIn) record(pod types.UID) *podRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pods[pod] == nil {
		s.pods[pod] = &podRecord{}
	}
	return s.pods[pod]
}

func (s *StandIn) forget(pod types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pods, pod)
}

// start runs the stand-in until stop is called. The context bounds the start alone.
func (s *StandIn) start(ctx context.Context, client dynamic.Interface) (stop func(), err error) {
	n := newNode(s, client)
	if err := n.register(ctx); err != nil {
		return nil, fmt.Errorf("register the stand-in node: %w", err)
	}
	stopKubelet, err := n.serveKubelet(ctx)
	if err != nil {
		return nil, fmt.Errorf("start the stand-in's kubelet endpoint: %w", err)
	}
	s.changeRules(func() {
		s.revisit = func() { n.enqueuePods("") }
		if s.pods == nil {
			s.pods, s.ran = map[types.UID]*podRecord{}, map[types.UID]bool{}
		}
	})
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var done sync.WaitGroup
	done.Go(func() { n.run(running) })
	return func() {
		stopKubelet()
		cancel()
		done.Wait()
	}, nil
}
