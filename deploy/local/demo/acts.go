package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/story"
)

const newImage = "nginx:1.30-alpine"

var shop = inspect.Query{Kind: "webapp", Namespace: "default", Name: "shop"}

type act struct {
	title string
	play  func(context.Context) error
}

func (d *demo) acts() []act {
	return []act{
		{"Start a worker, and define the WebApp kind", d.define},
		{"Deploy", d.deploy},
		{"Update", d.update},
		{"Kill the worker in the middle of a run", d.crash},
		{"Replace the instance by force", d.replace},
		{"Delete", d.remove},
		{"The histories of both incarnations", d.recount},
	}
}

func (d *demo) define(ctx context.Context) error {
	if err := d.startWorker(); err != nil {
		return err
	}
	err := d.eventually(ctx, func() error {
		_, err := d.cluster.List(ctx, kube.Query{Kind: kubenames.WorkflowKind})
		return err
	})
	if err == nil {
		err = d.kubectl(ctx, d.Workflow, "apply", "-f", "webapp/workflow.yaml")
	}
	if err == nil {
		_, err = d.env.Cluster.RunKubectl(ctx, "", "wait", "--for=condition=Ready", "--timeout="+patience.String(), "workflow/webapp")
	}
	if err := d.check("the Workflow is ready", err); err != nil {
		return err
	}
	return d.open(ctx)
}

// awaitReady returns the instance's last report.
func (d *demo) awaitReady(ctx context.Context) (last inspect.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = d.in.Wait(ctx, shop, inspect.GoalReady, func(report inspect.Report, _ bool) { last = report })
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("after %s it is %s: %s", patience, last.State, last.Message)
	}
	return last, err
}

func (d *demo) show(report inspect.Report) {
	d.typed("reckon status webapp/shop")
	d.indented("\n" + report.Tree(d.palette, time.Now()) + "\n")
}

func (d *demo) deploy(ctx context.Context) error {
	if err := d.kubectl(ctx, d.Instance, "apply", "-f", "webapp/instance.yaml"); err != nil {
		return err
	}
	report, err := d.awaitReady(ctx)
	if err := d.check("it is ready", err); err != nil {
		return err
	}
	d.show(report)
	return d.check("the cluster has a ConfigMap, a Service, and a Deployment with 2 pods available", errors.Join(
		d.children(ctx, "ConfigMap", "Deployment", "Service"),
		d.field(ctx, "Deployment", "status.availableReplicas", "2"),
	))
}

func (d *demo) update(ctx context.Context) error {
	if err := d.kubectl(ctx, "", "patch", "webapp/shop", "--type=merge", "-p", `{"spec":{"page":"Sale","ingress":{"enabled":true}}}`); err != nil {
		return err
	}
	report, err := d.awaitReady(ctx)
	if err == nil {
		err = errors.Join(
			equal("the run", report.Summary.Run, 2),
			d.children(ctx, "ConfigMap", "Deployment", "Service", "Ingress"),
			d.field(ctx, "ConfigMap", "data", "index.html:Sale"),
		)
	}
	return d.check("run 2 changed the page and added an Ingress", err)
}

func (d *demo) crash(ctx context.Context) error {
	release := d.env.Cluster.StandIn().AddRule(func(pod *corev1.Pod) (devcluster.Behavior, bool) {
		return devcluster.Behavior{Hold: true}, pod.Spec.Containers[0].Image == newImage
	})
	if err := d.kubectl(ctx, "", "patch", "webapp/shop", "--type=merge", "-p", `{"spec":{"image":"`+newImage+`","port":9090}}`); err != nil {
		return err
	}
	err := d.eventually(ctx, func() error {
		found, err := d.in.Find(ctx, shop)
		if err != nil {
			return err
		}
		report := d.in.Report(ctx, found)
		if active := report.ActivePlan; active == nil || active.Run != 3 || active.Reason != events.ReasonNotReady {
			return fmt.Errorf("it is %s: %s", report.State, report.Message)
		}
		d.show(report)
		return nil
	})
	if err != nil {
		return d.check("run 3 waits for its new pods", err)
	}
	d.typed(fmt.Sprintf("kill -KILL %d", d.worker.PID()))
	d.worker.Kill()
	release()
	err = errors.Join(d.field(ctx, "Deployment", "spec.template.spec.containers", newImage), d.field(ctx, "Service", "spec.ports", "targetPort:8080"))
	if err := d.check("the worker died half way: the Deployment is new, and the Service still has the old port", err); err != nil {
		return err
	}
	if err := d.startWorker(); err != nil {
		return err
	}
	report, err := d.awaitReady(ctx)
	if err == nil {
		err = errors.Join(equal("the run", report.Summary.Run, 3), d.field(ctx, "Service", "spec.ports", "targetPort:9090"))
	}
	if err := d.check("a new worker finished the same run from the history", err); err != nil {
		return err
	}
	found, err := d.in.Find(ctx, shop)
	if err == nil {
		err = equal("the list of commands", strings.Join(commands(found.History, 3), ", "), "apply ConfigMap, apply Deployment, apply Service")
	}
	return d.check("each object that changed got one command, and no more", err)
}

// commands lists those of a run as "verb Kind".
func commands(h *history.History, run int) []string {
	var issued []string
	for _, record := range h.Records {
		for _, decision := range record.Decisions {
			if e, ok := decision.(events.CommandIssued); ok && e.Run == run {
				issued = append(issued, strings.ToLower(string(e.Verb))+" "+e.Object.Kind)
			}
		}
	}
	return issued
}

func (d *demo) replace(ctx context.Context) error {
	old, err := d.object(ctx, "Deployment")
	if err != nil {
		return err
	}
	if err := d.kubectl(ctx, d.Instance, "replace", "--force", "-f", "webapp/instance.yaml"); err != nil {
		return err
	}
	report, err := d.awaitReady(ctx)
	if err == nil {
		err = equal("the run", report.Summary.Run, 1)
	}
	if err := d.check("the new incarnation is ready, and began at run 1", err); err != nil {
		return err
	}
	fresh, err := d.object(ctx, "Deployment")
	if err == nil && fresh.UID == old.UID {
		err = errors.New("the Deployment is the old one")
	}
	return d.check("it has objects of its own, and the old Ingress is gone", errors.Join(err, d.children(ctx, "ConfigMap", "Deployment", "Service")))
}

func (d *demo) remove(ctx context.Context) error {
	if err := d.kubectl(ctx, "", "delete", "webapp/shop"); err != nil {
		return err
	}
	histories, err := d.in.Histories(ctx, shop)
	if err == nil {
		last := histories[len(histories)-1]
		err = equal("the order", strings.Join(commands(last, last.State.LastRun), ", "), "delete Service, delete Deployment, delete ConfigMap")
	}
	if err := d.check("the teardown went in reverse order: Service, Deployment, ConfigMap", err); err != nil {
		return err
	}
	if err = d.children(ctx); err == nil {
		err = d.eventually(ctx, func() error { return d.noPods(ctx) })
	}
	return d.check("nothing is left", err)
}

func (d *demo) recount(ctx context.Context) error {
	histories, err := d.in.Histories(ctx, shop)
	if err != nil {
		return err
	}
	problems := []error{equal("the number of incarnations", len(histories), 2)}
	for _, history := range histories {
		lines, err := story.History(history.Records)
		d.typed(fmt.Sprintf("reckon history webapp/shop --uid %.8s", history.State.Instance.UID))
		d.tell(story.Concise(lines))
		problems = append(problems, err, equal("ended", history.State.Ended, true), d.replay(ctx, history.Records))
	}
	return d.check("both have ended, and replay to the very same decisions", errors.Join(problems...))
}

func (d *demo) tell(lines []story.Line) {
	styles := map[story.Tone]output.Style{
		story.Heading: output.Strong, story.Good: output.Good, story.Pending: output.Pending, story.Bad: output.Bad,
	}
	for _, line := range lines {
		indent := "  "
		if line.Tone == story.Heading || line.Run == 0 {
			indent = ""
		}
		at := d.palette.Paint(output.Faint, line.Time.Local().Format("15:04:05.000"))
		fmt.Fprintf(d.Out, "   %s  %s%s\n", at, indent, d.palette.Paint(styles[line.Tone], line.Text))
	}
	fmt.Fprintln(d.Out)
}

func (d *demo) replay(ctx context.Context, records []events.Record) error {
	replayer := history.Replayer{Reader: d.in.Reader()}
	result, err := replayer.Replay(ctx, records)
	if result.Difference != nil {
		return fmt.Errorf("record %d is decided differently", result.Difference.Position)
	}
	return err
}
