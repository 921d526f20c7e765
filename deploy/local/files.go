package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/internal/output"
)

const (
	// Files are read again rather than watched, which works whichever way an editor saves.
	rereadPeriod = 250 * time.Millisecond
	// kindPatience is how long a new kind may take to be served.
	kindPatience = time.Minute
	// largeManifest is half of what an object's annotations may hold, since its own count twice once it is copied there.
	largeManifest = 128 << 10
	crdKind       = "CustomResourceDefinition"
)

// A reading is the files as they were at one time, or why they could not be read.
type reading struct {
	files []authoring.File
	// charts changes whenever a local chart does.
	charts  string
	problem string
}

func read(paths []string) reading {
	files, err := authoring.ReadFiles(paths, strings.NewReader(""))
	if err != nil {
		return reading{problem: err.Error()}
	}
	return reading{files: files, charts: chartFiles(files)}
}

// KeepApplied applies files, and again whenever they change, until ctx ends.
// What came of each try is written to w. An object taken out of them stays in the cluster.
func (e *Environment) KeepApplied(ctx context.Context, paths []string, w io.Writer) {
	cluster, err := kubeclient.New(e.Cluster.Config())
	if err != nil {
		fmt.Fprintln(w, output.Text(err.Error()))
		return
	}
	var tried *reading
	// A change must last from one reading to the next, so that a half-saved file is not applied.
	for before, ticks := read(paths), time.Tick(rereadPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		e.standInForOperators(ctx, cluster)
		now := read(paths)
		if reflect.DeepEqual(now, before) && !reflect.DeepEqual(&now, tried) {
			tried = &now
			outcome := "Applied"
			if err := e.apply(ctx, cluster, now, w); ctx.Err() != nil {
				return
			} else if err != nil {
				fmt.Fprintln(w, output.Text(err.Error()))
				outcome = "Not all applied"
			}
			fmt.Fprintf(w, "%s at %s. Waiting for the files to change.\n", outcome, time.Now().Format(time.TimeOnly))
		}
		before = now
	}
}

// apply sends nothing unless all of it passes the linter, and sends kinds before their objects.
func (e *Environment) apply(ctx context.Context, cluster *kubeclient.Client, now reading, w io.Writer) error {
	if now.problem != "" {
		return errors.New(now.problem)
	}
	documents, problems := authoring.Parse(now.files)
	client := helm.NewRepeatable(ctx)
	defer client.Close()
	PinLocalCharts(ctx, client, documents)
	bundle := authoring.Charts{Bundle: authoring.Lint(documents, schemas.Builtin()), Helm: client}
	bundle.Lint(ctx)
	problems = append(problems, bundle.Problems...)
	for _, problem := range problems {
		fmt.Fprintln(w, output.Line(problem.Error()))
	}
	if len(problems.Errors()) > 0 {
		return errors.New("the files have errors, so the cluster is left as it is")
	}
	if err := e.standInKinds(ctx, bundle, documents, cluster, w); err != nil {
		return err
	}
	var foundations, workflows, rest []document.Document
	for _, doc := range documents {
		switch {
		case workflow.IsWorkflow(doc):
			workflows = append(workflows, doc)
		case authoring.IsForSimulator(doc):
		case doc.Kind == crdKind || doc.Kind == "Namespace":
			foundations = append(foundations, doc)
		default:
			rest = append(rest, doc)
		}
	}
	for _, stage := range [][]document.Document{foundations, workflows, rest} {
		if err := e.applyStage(ctx, stage, w); err != nil {
			return err
		}
	}
	return nil
}

func (e *Environment) applyStage(ctx context.Context, documents []document.Document, w io.Writer) error {
	if len(documents) == 0 {
		return nil
	}
	err := e.kubectlApply(ctx, documents, w)
	for _, doc := range documents {
		switch {
		case err != nil:
		case workflow.IsWorkflow(doc):
			err = e.awaitWorkflow(ctx, doc.Name)
		case doc.Kind == crdKind:
			_, err = e.Cluster.RunKubectl(ctx, "", "wait", "--for=condition=Established", "--timeout="+kindPatience.String(), "crd/"+doc.Name)
		}
	}
	return err
}

// kubectlApply applies large documents on the server, since kubectl would otherwise copy each into an annotation.
func (e *Environment) kubectlApply(ctx context.Context, documents []document.Document, w io.Writer) error {
	var small, large []byte
	for _, doc := range documents {
		manifest, err := json.Marshal(doc.Object)
		switch {
		case err != nil:
			return doc.Problem(document.Path{}, err.Error())
		case len(manifest) < largeManifest:
			small = append(small, manifest...)
		default:
			large = append(large, manifest...)
		}
	}
	apply := func(manifests []byte, args ...string) error {
		if len(manifests) == 0 {
			return nil
		}
		said, err := e.Cluster.RunKubectl(ctx, string(manifests), append(args, "-f", "-")...)
		fmt.Fprint(w, output.Text(said))
		return err
	}
	return errors.Join(apply(small, "apply"), apply(large, "apply", "--server-side", "--force-conflicts"))
}

// awaitWorkflow gives up as soon as the Workflow has stalled, which `kubectl wait` cannot.
func (e *Environment) awaitWorkflow(ctx context.Context, name string) error {
	cluster, err := kubeclient.New(e.Cluster.Config())
	if err != nil {
		return err
	}
	why := "it has no status"
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, kindPatience, true, func(ctx context.Context) (bool, error) {
		object, err := cluster.Get(ctx, kube.Name{Kind: kubenames.WorkflowKind, Name: name})
		var fields struct {
			Status struct{ Conditions []metav1.Condition }
		}
		if err == nil {
			err = json.Unmarshal(object.Raw, &fields)
		}
		ready := meta.FindStatusCondition(fields.Status.Conditions, "Ready")
		if ready == nil || ready.ObservedGeneration != object.Generation {
			return false, err
		}
		why = ready.Message
		if meta.IsStatusConditionTrue(fields.Status.Conditions, "Stalled") {
			return false, errors.New(why)
		}
		return ready.Status == metav1.ConditionTrue, nil
	})
	if wait.Interrupted(err) {
		err = errors.New(why)
	}
	if err != nil {
		return fmt.Errorf("workflow %s is not ready: %w", name, err)
	}
	return nil
}
