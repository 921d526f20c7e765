package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

func main() {
	flags := flag.NewFlagSet("operator", flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "`file` that names the cluster (required)")
	kind := flags.String("kind", trioKind, "the `kind` to reconcile: Trio or App")
	workers := flags.Int("workers", 16, "`number` of instances reconciled at once")
	if err := flags.Parse(os.Args[1:]); err != nil || *kubeconfig == "" {
		log.Fatal("give -kubeconfig FILE")
	}
	if err := run(signals.SetupSignalHandler(), *kubeconfig, *kind, *workers); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, kubeconfig, kind string, workers int) error {
	ctrllog.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(groupVersion.WithKind(kind), &Instance{})
	scheme.AddKnownTypeWithName(groupVersion.WithKind(kind+"List"), &InstanceList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme)); err != nil {
		return err
	}
	operator, err := manager.New(config, manager.Options{
		Scheme: scheme, Metrics: metrics.Options{BindAddress: "0"},
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
	})
	if err != nil {
		return err
	}
	r := reconciler{Client: operator.GetClient()}
	switch kind {
	case trioKind:
		r.children = trioChildren{r.Client}
	case appKind:
		r.children = appChildren{r.Client}
	default:
		return fmt.Errorf("-kind is %q; use %s or %s", kind, trioKind, appKind)
	}
	instances := builder.ControllerManagedBy(operator).
		For(&Instance{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
	r.children.watch(ctx, instances)
	if err := instances.Complete(r); err != nil {
		return err
	}
	return operator.Start(ctx)
}
