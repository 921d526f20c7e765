package devcluster

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	nodeName     = "stand-in"
	provisioner  = "standin.reckon.dev"
	defaultClass = "standard"
	nodeWorkers  = 4
)

var (
	nodeResource   = corev1.SchemeGroupVersion.WithResource("nodes")
	podResource    = corev1.SchemeGroupVersion.WithResource("pods")
	claimResource  = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	volumeResource = corev1.SchemeGroupVersion.WithResource("persistentvolumes")
	classResource  = storagev1.SchemeGroupVersion.WithResource("storageclasses")
)

var nodeLabels = map[string]string{corev1.LabelHostname: nodeName, corev1.LabelOSStable: "linux"}

// node is the stand-in's controller, for one life of the API server.
type node struct {
	standIn *StandIn
	client  dynamic.Interface
	queue   workqueue.TypedRateLimitingInterface[task]

	pods    mirror[corev1.Pod]
	claims  mirror[corev1.PersistentVolumeClaim]
	volumes mirror[corev1.PersistentVolume]
	classes mirror[storagev1.StorageClass]
}

// A task names an object that needs a look.
type task struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func newNode(standIn *StandIn, client dynamic.Interface) *node {
	n := &node{
		standIn: standIn,
		client:  client,
		queue:   workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](10*time.Millisecond, 2*time.Second)),
	}
	n.pods = newMirror(client.Resource(podResource), func(pod *corev1.Pod, gone bool) {
		if gone {
			standIn.forget(pod.UID)
		}
		n.queue.Add(task{podResource, pod.Namespace, pod.Name})
	})
	n.claims = newMirror(client.Resource(claimResource), func(claim *corev1.PersistentVolumeClaim, _ bool) {
		n.queue.Add(task{claimResource, claim.Namespace, claim.Name})
		n.enqueuePods(claim.Namespace)
	})
	n.volumes = newMirror(client.Resource(volumeResource), func(volume *corev1.PersistentVolume, _ bool) {
		n.queue.Add(task{volumeResource, "", volume.Name})
	})
	n.classes = newMirror(client.Resource(classResource), func(*storagev1.StorageClass, bool) {
		for _, claim := range n.claims.list("") {
			n.queue.Add(task{claimResource, claim.Namespace, claim.Name})
		}
		n.enqueuePods("")
	})
	return n
}

func (n *node) enqueuePods(namespace string) {
	for _, pod := range n.pods.list(namespace) {
		n.queue.Add(task{podResource, pod.Namespace, pod.Name})
	}
}

// register creates the Node, which DaemonSets need, and the default StorageClass.
func (n *node) register(ctx context.Context) error {
	err := n.create(ctx, nodeResource, &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: nodeName, Labels: nodeLabels},
		Status: corev1.NodeStatus{
			Capacity:   corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1M")},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Message: "a stand-in: no container runs"}},
		},
	})
	if err != nil {
		return err
	}
	return n.create(ctx, classResource, &storagev1.StorageClass{
		TypeMeta:    metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"},
		ObjectMeta:  metav1.ObjectMeta{Name: defaultClass, Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: provisioner,
	})
}

// create makes an object, unless it exists.
func (n *node) create(ctx context.Context, of schema.GroupVersionResource, object metav1.Object) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	_, err = n.client.Resource(of).Namespace(object.GetNamespace()).Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (n *node) run(ctx context.Context) {
	ctx = logr.NewContext(ctx, logr.Discard()) // broken watches are routine here
	var running sync.WaitGroup
	for _, informer := range []cache.SharedIndexInformer{n.pods.informer, n.claims.informer, n.volumes.informer, n.classes.informer} {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	for range nodeWorkers {
		running.Go(func() { n.work(ctx) })
	}
	<-ctx.Done()
	n.queue.ShutDown()
	running.Wait()
}

func (n *node) work(ctx context.Context) {
	for {
		t, shutDown := n.queue.Get()
		if shutDown {
			return
		}
		var err error
		switch t.resource {
		case podResource:
			err = n.tendPod(ctx, t)
		case claimResource:
			err = n.tendClaim(ctx, t)
		case volumeResource:
			err = n.tendVolume(ctx, t)
		}
		if err != nil {
			n.queue.AddRateLimited(t)
		} else {
			n.queue.Forget(t)
		}
		n.queue.Done(t)
	}
}

// A mirror is a typed cache of one resource, filled by the dynamic client.
type mirror[T any] struct{ informer cache.SharedIndexInformer }

func newMirror[T any](client dynamic.ResourceInterface, changed func(object *T, gone bool)) mirror[T] {
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}, &unstructured.Unstructured{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})

	// These two fail only on an informer that has been started.
	_ = informer.SetTransform(func(object any) (any, error) {
		raw, ok := object.(*unstructured.Unstructured)
		if !ok {
			return object, nil
		}
		raw.SetManagedFields(nil)
		typed := new(T)
		return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, typed)
	})
	notify := func(object any, gone bool) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if typed, ok := object.(*T); ok {
			changed(typed, gone)
		}
	}
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { notify(object, false) },
		UpdateFunc: func(_, object any) { notify(object, false) },
		DeleteFunc: func(object any) { notify(object, true) },
	})
	return mirror[T]{informer}
}

// get returns nil for an object that does not exist.
func (m mirror[T]) get(namespace, name string) *T {
	object, _, _ := m.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	typed, _ := object.(*T)
	return typed
}

// list returns the objects of a namespace, or all if it is empty.
func (m mirror[T]) list(namespace string) []*T {
	var all []*T
	// It fails only on an object that has no metadata.
	_ = cache.ListAllByNamespace(m.informer.GetIndexer(), namespace, labels.Everything(), func(object any) {
		if typed, ok := object.(*T); ok {
			all = append(all, typed)
		}
	})
	return all
}
