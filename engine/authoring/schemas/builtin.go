package schemas

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// The Go types do not say which kinds have no namespace.
var clusterScoped = strings.Fields(`
	CertificateSigningRequest ClusterRole ClusterRoleBinding ClusterTrustBundle ComponentStatus CSIDriver CSINode
	CustomResourceDefinition DeviceClass DeviceTaintRule FlowSchema IngressClass IPAddress MutatingAdmissionPolicy
	MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass
	PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy
	ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass`)

// Builtin gives the schemas of Kubernetes' stable kinds and of Reckon's own. The caller may add to the map.
func Builtin() workflow.Schemas { return maps.Clone(builtin()) }

// GoType gives the struct of one of Kubernetes' stable kinds, or nil.
func GoType(kind kube.Kind) reflect.Type { return goTypes()[kubeschema.GroupVersionKind(kind)] }

var goTypes = sync.OnceValue(func() map[kubeschema.GroupVersionKind]reflect.Type {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(
		admissionv1.AddToScheme, appsv1.AddToScheme, autoscalingv1.AddToScheme, autoscalingv2.AddToScheme, batchv1.AddToScheme,
		certificatesv1.AddToScheme, coordinationv1.AddToScheme, corev1.AddToScheme, discoveryv1.AddToScheme, extensionsv1.AddToScheme,
		flowcontrolv1.AddToScheme, networkingv1.AddToScheme, nodev1.AddToScheme, policyv1.AddToScheme, rbacv1.AddToScheme,
		resourcev1.AddToScheme, schedulingv1.AddToScheme, storagev1.AddToScheme,
	)
	utilruntime.Must(groups.AddToScheme(scheme))
	return scheme.AllKnownTypes()
})

// OfGoType gives the schema of a type that is part of one of those kinds.
func OfGoType(t reflect.Type) *schema.Schema { return derived().of(t) }

// derived has every struct of the API, so that later lookups only read it.
var derived = sync.OnceValue(func() derivation {
	all := derivation{}
	for _, goType := range goTypes() {
		all.of(goType)
	}
	return all
})

var builtin = sync.OnceValue(func() workflow.Schemas {
	schemas := workflow.Schemas{}
	for kind, goType := range goTypes() {
		if _, isObject := goType.FieldByName("ObjectMeta"); isObject {
			schema := *OfGoType(goType)
			schema.ClusterScoped = slices.Contains(clusterScoped, kind.Kind)
			schemas[kube.Kind(kind)] = &schema
		}
	}
	maps.Copy(schemas, workflow.SchemasOfCRD(workflow.WorkflowCRD()))
	maps.Copy(schemas, workflow.SchemasOfCRD(workflow.TargetCRD()))
	return schemas
})

// derivation holds the schema of each struct met so far, which also ends recursion.
type derivation map[reflect.Type]*schema.Schema

func (d derivation) of(t reflect.Type) *schema.Schema {
	switch t {
	case reflect.TypeFor[intstr.IntOrString](), reflect.TypeFor[resource.Quantity]():
		return &schema.Schema{IntOrString: true}
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime](), reflect.TypeFor[metav1.Duration](), reflect.TypeFor[[]byte]():
		return schema.String()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return &schema.Schema{}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return d.of(t.Elem())
	case reflect.String:
		return schema.String()
	case reflect.Bool:
		return &schema.Schema{Type: "boolean"}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return schema.Integer()
	case reflect.Float64:
		return &schema.Schema{Type: "number"}
	case reflect.Slice:
		return schema.ListOf(d.of(t.Elem()))
	case reflect.Map:
		return schema.MapOf(d.of(t.Elem()))
	case reflect.Struct:
		return d.ofStruct(t)
	default:
		return &schema.Schema{}
	}
}

func (d derivation) ofStruct(t reflect.Type) *schema.Schema {
	if schema, ok := d[t]; ok {
		return schema
	}
	schema := &schema.Schema{Type: "object", Properties: map[string]*schema.Schema{}}
	d[t] = schema
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			maps.Copy(schema.Properties, d.of(field.Type).Properties)
		case name != "" && name != "-":
			schema.Properties[name] = d.of(field.Type)
		}
	}
	return schema
}
