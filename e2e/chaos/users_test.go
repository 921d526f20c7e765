package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/reckon-dev/reckon/workers/handler"
)

var (
	shopResource       = schema.GroupVersionResource{Group: "chaos.reckon.dev", Version: "v1", Resource: "shops"}
	configMapResource  = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	secretResource     = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	deploymentResource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	jobResource        = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
)

func (in *installation) shops() dynamic.ResourceInterface {
	return in.Dynamic.Resource(shopResource).Namespace(home)
}

func (in *installation) publishRelease() {
	in.Apply(in.t, home, `{apiVersion: v1, kind: ConfigMap, metadata: {name: release}, data: {version: "1"}}`)
}

func (in *installation) createShop(ctx context.Context, name string, spec map[string]any) error {
	_, err := in.shops().Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "chaos.reckon.dev/v1", "kind": "Shop", "metadata": map[string]any{"name": name}, "spec": spec,
	}}, metav1.CreateOptions{})
	return err
}

func (in *installation) patchShop(ctx context.Context, name string, patch map[string]any) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = in.shops().Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	return err
}

func (in *installation) setValue(ctx context.Context, name, value string) error {
	return in.patchShop(ctx, name, map[string]any{"spec": map[string]any{"value": value}})
}

// users change a fixed set of names at random, and keep a journal of their own.
type users struct {
	*installation
	random *rand.Rand
	value  int
	// done counts the changes that the API server acknowledged.
	done map[string]int
	// deleted is when each UID's deletion was first asked for, whatever the answer.
	deleted map[string]time.Time
}

const shopNames = 12

func newUsers(in *installation, seed uint64) *users {
	return &users{installation: in, random: rand.New(rand.NewPCG(seed, 0)), done: map[string]int{}, deleted: map[string]time.Time{}}
}

func (u *users) churn(ctx context.Context, every time.Duration) {
	for ; ctx.Err() == nil; time.Sleep(every) {
		// A change is never abandoned early, or it might land after the churn is over.
		try, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		if what, err := u.change(try, fmt.Sprint("shop-", u.random.IntN(shopNames))); err == nil {
			u.done[what]++
		}
		cancel()
	}
}

func (u *users) change(ctx context.Context, name string) (what string, err error) {
	u.value++
	spec := map[string]any{"value": strconv.Itoa(u.value), "extra": u.random.IntN(2) == 0}
	shop, err := u.shops().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		spec["served"] = u.random.IntN(4) == 0
		return "create", u.createShop(ctx, name, spec)
	} else if err != nil {
		return "", err
	}
	configMaps := u.Dynamic.Resource(configMapResource)
	switch roll := u.random.IntN(100); {
	case roll < 55:
		return "update", u.patchShop(ctx, name, map[string]any{"spec": spec})
	case roll < 63:
		return "delete", u.delete(ctx, shop)
	case roll < 70:
		return "update and delete", errors.Join(u.patchShop(ctx, name, map[string]any{"spec": spec}), u.delete(ctx, shop))
	case roll < 78:
		return "request a backup", u.request(ctx, shop, `"action": "run", "plan": "backup"`)
	case roll < 82:
		return "delete a remote child", configMaps.Namespace(elsewhere).Delete(ctx, name+"-west", metav1.DeleteOptions{})
	case roll < 89:
		return "delete a child", configMaps.Namespace(elsewhere).Delete(ctx, name+"-c", metav1.DeleteOptions{})
	default:
		_, err := configMaps.Namespace(elsewhere).Patch(ctx, name+"-c", types.MergePatchType, []byte(`{"data": {"value": "edited"}}`), metav1.PatchOptions{})
		return "edit a child", err
	}
}

func (u *users) delete(ctx context.Context, shop *unstructured.Unstructured) error {
	uid := shop.GetUID()
	if _, asked := u.deleted[string(uid)]; !asked {
		u.deleted[string(uid)] = time.Now()
	}
	return u.shops().Delete(ctx, shop.GetName(), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}})
}

// registry is the world outside the cluster, which the workflow's handler changes.
type registry struct {
	mu         sync.Mutex
	registered map[string]bool
	calls      int
}

type registration struct {
	UID string `json:"uid"`
}

func serveRegistry(t testing.TB, conn *nats.Conn) *registry {
	r, server := &registry{registered: map[string]bool{}}, handler.NewServer(conn, handler.Options{})
	handler.Register(server, "register", func(_ context.Context, call handler.Call[registration]) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.registered[call.Input.UID], r.calls = true, r.calls+1
		return true, nil
	})
	handler.RegisterUndo(server, "register", func(_ context.Context, undo handler.Undo[registration, bool]) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.registered, undo.Input.UID)
		return nil
	})
	go server.Run(t.Context()) //nolint:errcheck // It ends with the test.
	<-server.Ready()
	return r
}

func (r *registry) uids() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.registered))
}

// request annotates an instance with one, whose fields are given as members of a JSON object.
func (in *installation) request(ctx context.Context, shop *unstructured.Unstructured, members string) error {
	request := fmt.Sprintf(`{%s, "uid": %q, "at": %q}`, members, shop.GetUID(), time.Now().Format(time.RFC3339Nano))
	annotations := map[string]any{"request.reckon.dev/" + uuid.NewString(): request}
	return in.patchShop(ctx, shop.GetName(), map[string]any{"metadata": map[string]any{"annotations": annotations}})
}
