package authoring_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/rbac"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

func workflowOf(spec string) string {
	return "{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: w}, spec: {" + spec + "}}\n"
}

func defining(fields string) string {
	return "defines: {group: lint.reckon.test, version: v1, kind: Store, " + fields + "}"
}

func deployment(pod string) string {
	return "apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {" + pod + "}}}"
}

func container(fields string) string {
	return deployment("containers: [{name: c, image: i, " + fields + "}]")
}

func service(spec string) string {
	return "apiVersion: v1, kind: Service, metadata: {name: a}, spec: {" + spec + "}"
}

func cronJob(name, schedule, pod string) string {
	return "apiVersion: batch/v1, kind: CronJob, metadata: {name: " + name + "}, spec: {schedule: '" + schedule + "', jobTemplate: {spec: {template: {spec: {containers: [{name: c, image: i}], " + pod + "}}}}}"
}

var store = defining(`types: {Port: {name: string | required=true maxLength=20, number: integer | immutable=true}}, spec: {
  code: string | maxLength=9 validation="self != '13'", zone: string | immutable=true, disk: {class: string | immutable=true, size: integer},
  ports: "[]Port | listType=map listMapKey=name"}`)

// Each row is an input, and a part of lint's error, or "" if both lint and the server take it.
var (
	definitions = [][2]string{
		{store, ""},
		{defining(`spec: {a: integer | validation="self > 0", b-c: {if: string | immutable=true}}`), ""},
		{defining(`spec: {a: integer | validation="self.size() > 0"}`), "defines.spec.a: validation: found no matching overload for 'size'"},
		{defining(`spec: {a: integer | validation="self + 1"}`), "defines.spec.a: the API server would refuse the CRD: cel expression must evaluate to a bool"},
		{defining(`spec: {a: integer | default=0 validation="self > 0"}`), "defines.spec.a: the API server would refuse the CRD: failed rule"},
		{defining(`spec: {a: '[]string | validation="self.all(x, self.all(y, x.contains(y)))"'}`), "defines.spec.a: the API server puts the cost"},
		{defining(`types: {T: {id: integer | immutable=true}}, spec: {a: "[]T"}`), "defines.types.T.id: immutable and oldSelf work inside a list only"},
		{defining(`metadata: {labels: {team: a b}}`), "defines.metadata.labels: "},
		{"defines: {group: lint.k8s.io, version: v1, kind: Store}", "defines.group: the API server would refuse the CRD: protected groups"},
	}
	metadatas = [][2]string{
		{"name: a.b, labels: {a.b/c: D_e}, annotations: {Any/Thing: at all}", ""},
		{"name: 123", "metadata.name: must be"},
		{"name: Upper_Name", "metadata.name: "},
		{"name: a, labels: {v: 1.0}", "metadata.labels.v: must be a string"},
		{"name: a, labels: {v: a b}", `metadata.labels.v: "a b" is not valid`},
		{"name: a, labels: {a/b/c: d}", `"a/b/c" is not valid`},
		{"name: a, annotations: {enabled: true}", "metadata.annotations.enabled: must be a string"},
		{"name: a, lables: {v: a}", "metadata.lables: no such field; did you mean labels?"},
	}
	specs = [][2]string{
		{"code: '12', ports: [{name: a}, {name: b}]", ""},
		{"code: '13'", "spec.code: failed rule: self != '13'"},
		{"ports: [{name: a}, {name: a}]", "spec.ports[a]: is in the list twice"},
	}
	templates = [][2]string{
		{container("env: [{name: A}, {name: b.c}], ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], resources: {requests: {cpu: 0.5}, limits: {cpu: 1}}"), ""},
		{container("env: [{name: A, value: a}, {name: A, value: b}]"), "an earlier item has the same name, A"},
		{container("env: [{name: A=B}]"), `"A=B" is not valid`},
		{container("env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"), "value or valueFrom"},
		{container("ports: [{containerPort: 80}, {containerPort: 80, protocol: TCP}]"), "the same containerPort, 80"},
		{container("ports: [{name: a, containerPort: 80}, {name: a, containerPort: 81}]"), "the same name, a"},
		{container("ports: [{name: much-too-long-a-name, containerPort: 80}]"), "no more than 15 characters"},
		{container("ports: [{containerPort: 80000}]"), "from 1 to 65535"},
		{container("ports: [{containerPort: 80, protocol: tcp}]"), "did you mean TCP?"},
		{container("imagePullPolicy: always"), "did you mean Always?"},
		{container("resources: {limits: {memory: 1GB}}"), `"1GB" is not a quantity`},
		{container("resources: {requests: {memory: 2Gi}, limits: {memory: 1Gi}}"), "at most the limit, 1Gi"},
		{container("volumeMounts: [{name: data, mountPath: /d}]"), `no volume is named "data"`},
		{deployment("volumes: [{name: data, emptyDir: {}}], containers: [{name: c, image: i, volumeMounts: [{name: data, mountPath: /d}, {name: data, mountPath: /e}]}]"), ""},
		{deployment("containers: [{name: c}]"), "image: is required"},
		{deployment("containers: [{name: My_App, image: i}]"), `"My_App" is not valid`},
		{deployment("containers: []"), "containers: is required"},
		{deployment("restartPolicy: Never, containers: [{name: c, image: i}]"), `"Never" is not allowed`},
		{strings.Replace(container(""), "{labels: {app: a}}", "{labels: {app: b}}", 1), "does not match template.metadata.labels"},
		{strings.Replace(container(""), "spec: {", "spec: {replicas: -1, ", 1), "at least 0"},
		{strings.NewReplacer("Deployment", "StatefulSet", "spec: {selector", "spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], selector").
			Replace(container("volumeMounts: [{name: data, mountPath: /d}]")), ""},
		{service("ports: [{port: 80}]"), ""},
		{service("clusterIP: None"), ""},
		{service("selector: {app: a}"), "ports: is required"},
		{service("ports: [{port: 80}, {port: 81}]"), "name: is required"},
		{service("ports: [{name: a, port: 80}, {name: b, port: 80}]"), "the same port, 80"},
		{service("type: Nodeport, ports: [{port: 80}]"), "did you mean NodePort?"},
		{strings.Replace(service("ports: [{port: 80}]"), "name: a", "name: a.b", 1), `"a.b" is not valid`},
		{cronJob("a", "@daily", "restartPolicy: Never"), ""},
		{cronJob("a", "* * *", "restartPolicy: Never"), "is not a cron schedule"},
		{cronJob("a", "@daily", ""), "restartPolicy: is required"},
		{cronJob(strings.Repeat("a", 53), "@daily", "restartPolicy: Never"), "no more than 52"},
		{"apiVersion: v1, kind: ConfigMap, metadata: {name: Upper_Name}", `"Upper_Name" is not valid`},
		{"apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a/b: c}", `"a/b" is not valid`},
		{"apiVersion: v1, kind: Secret, metadata: {name: a}, data: {host: db.local}", "is not base64"},
		{"apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {resources: {requests: {storage: 1Gi}}}", "accessModes: is required"},
		{"apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a}, spec: {rules: [{http: {paths: [{path: /, backend: {service: {name: a, port: {number: 80}}}}]}}]}", "pathType: is required"},
		{"apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: 'Shop:Reader'}", ""},
		{"apiVersion: lint.reckon.test/v1, kind: Store, metadata: {name: a}, spec: {code: '13'}", "failed rule"},
		{"apiVersion: lint.reckon.test/v1, kind: Store, metadata: {name: a}, spec: {ports: [{name: a}, {name: a}]}", "is in the list twice"},
	}
)

func TestLintAgreesWithAnAPIServer(t *testing.T) {
	cluster := clustertest.Shared(t)
	namespace := cluster.Namespace(t)
	// apply is a server-side apply, as Reckon and kubectl make it.
	apply := func(object map[string]any, dryRun ...string) error {
		data, _ := json.Marshal(object)
		n := document.Node{Value: object}
		in := namespace
		if kind := n.Get("kind").Text(); kind == "CustomResourceDefinition" || kind == "Workflow" || strings.HasPrefix(kind, "Cluster") {
			in = ""
		}
		name, _ := document.ScalarText(n.Get("metadata").Get("name").Value)
		options := metav1.PatchOptions{FieldManager: "test", FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun}
		_, err := cluster.Resource(t, n.Get("apiVersion").Text(), n.Get("kind").Text(), in).Patch(t.Context(), name, types.ApplyPatchType, data, options)
		return err
	}
	agree := func(row [2]string, sent map[string]any, files ...string) {
		t.Helper()
		problems := authoring.Lint(piped(t, files...), schemas.Builtin()).Problems.Errors()
		refusal := apply(sent, metav1.DryRunAll)
		if (refusal != nil) != (row[1] != "") || (problems != nil) != (row[1] != "") || !strings.Contains(problems.Error(), row[1]) {
			t.Errorf("%s\nwant:   %q\nlint:   %v\nserver: %v", row[0], row[1], problems, refusal)
		}
	}
	objectOf := func(text string) map[string]any { return piped(t, text)[0].Object }
	instance := func(metadata, spec string) string {
		return "{apiVersion: lint.reckon.test/v1, kind: Store, metadata: {" + metadata + "}, spec: {" + spec + "}}\n"
	}

	for _, row := range definitions {
		agree(row, workflow.DefinedCRD(piped(t, workflowOf(row[0]))[0]), workflowOf(row[0]))
	}
	for _, crd := range []map[string]any{workflow.WorkflowCRD(), workflow.DefinedCRD(piped(t, workflowOf(store))[0])} {
		if err := apply(crd); err != nil {
			t.Fatal(err)
		}
		name := document.Node{Value: crd}.Get("metadata").Get("name").Text()
		cluster.Await(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name, clustertest.Condition("Established", "True"))
	}
	for _, row := range metadatas {
		agree(row, objectOf(instance(row[0], "")), workflowOf(store), instance(row[0], ""))
		own := strings.Replace(workflowOf(store), "name: w", row[0], 1)
		agree(row, objectOf(own), own)
	}
	for _, row := range specs {
		agree(row, objectOf(instance("name: a", row[0])), workflowOf(store), instance("name: a", row[0]))
	}
	for _, row := range slices.Concat(templates, containerMistakes, podMistakes, workloadMistakes, otherMistakes) {
		agree(row, objectOf("{"+row[0]+"}"), workflowOf(store+", resources: [{id: it, template: {"+row[0]+"}}]"))
	}

	t.Run("an immutable field cannot be removed", func(t *testing.T) {
		const first = "zone: a, disk: {class: fast, size: 1}, ports: [{name: a, number: 1}]"
		if err := apply(objectOf(instance("name: kept", first))); err != nil {
			t.Fatal(err)
		}
		for _, row := range [][2]string{
			{"zone: a, disk: {class: fast}", ""},
			{"zone: b, disk: {class: fast}", "field is immutable"},
			{"disk: {class: fast}", "zone is immutable, so it cannot be removed"},
			{"zone: a, disk: {size: 1}", "disk.class is immutable"},
			{"zone: a", "disk.class is immutable"},
			{"zone: a, disk: {class: fast}, ports: [{name: a}]", "number is immutable"},
		} {
			changed := instance("name: kept", row[0])
			options := authoring.RenderOptions{Namespace: namespace, Previous: piped(t, instance("name: kept", first))}
			_, offline := authoring.Lint(piped(t, workflowOf(store), changed), nil).Render(options)
			for _, err := range []error{offline, apply(objectOf(changed), metav1.DryRunAll)} {
				if (err != nil) != (row[1] != "") || !strings.Contains(fmt.Sprint(err), row[1]) {
					t.Errorf("%s: got %v, want %q", row[0], err, row[1])
				}
			}
		}
	})

	t.Run("rbac has the server's plurals", func(t *testing.T) {
		client, err := kubeclient.New(cluster.Config())
		if err != nil {
			t.Fatal(err)
		}
		want := map[string]string{"Gateway": "gateways", "Sandbox": "sandboxes", "Elasticsearch": "elasticsearches", "Prometheus": "prometheuses", "Policy": "policies"}
		for kind := range schemas.Builtin() {
			if served, err := client.Resolve(t.Context(), kind); err == nil {
				want[kind.Kind] = served.Plural
			}
		}
		if len(want) < 50 {
			t.Fatalf("only %d kinds are served", len(want))
		}
		for kind, plural := range want {
			revision, _ := workflow.Compile(piped(t, workflowOf("attachesTo: {apiVersion: example.com/v1, kind: "+kind+"}"))[0], nil)
			if got := rbac.Approver(revision, nil).Rules[0].Resources; !slices.Equal(got, []string{plural}) {
				t.Errorf("%s: got %s, want %s", kind, got, plural)
			}
		}
	})
}

func TestLintRefusesOnlyWhatNoValueCouldMend(t *testing.T) {
	for _, row := range [][2]string{
		{`template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.spec.code}-a", labels: {"${self.spec.code}/b": "v${self.spec.code}"}}}`, ""},
		{`template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.spec.code}_a"}}`, `"${self.spec.code}_a" is not valid`},
		{`template: {` + container(`env: [{name: "${self.spec.code}"}, {name: "${self.spec.zone}"}], resources: {limits: {memory: "${self.spec.code}Gi"}}`) + `}`, ""},
		{`template: {` + container(`env: [{name: "${self.spec.code}"}, {name: "${self.spec.code}"}]`) + `}`, "the same name"},
		{`template: {` + deployment(`volumes: "${[{'name': 'data'}]}", containers: [{name: c, image: i, volumeMounts: [{name: data, mountPath: /d}]}]`) + `}`, ""},
		{`template: {` + service(`ports: [{port: 80}, "${omit()}"]`) + `}`, ""},
		{`template: {apiVersion: lint.reckon.test/v1, kind: Store, metadata: {name: a}, spec: {code: "${self.spec.code + 'long'}", disk: {size: "${1}"}}}`, ""},
		{`template: {apiVersion: lint.reckon.test/v1, kind: Store, metadata: {name: "${self.spec.code}"}, spec: {code: '13'}}`, "failed rule"},
		{`template: {` + strings.Replace(container(""), "spec: {", "spec: {replicas: 9999999999, ", 1) + `}`, "32 bits"}, // which an apply would cut short
		{`template: {` + container(`livenessProbe: {exec: "${omit()}", httpGet: {port: "${size(self.spec.code)}"}}, env: [{name: A, value: a, valueFrom: "${omit()}"}]`) + `}`, ""},
		{`template: {` + service(`type: "${self.spec.code}", externalTrafficPolicy: Local, ports: [{port: 80, nodePort: 30080, targetPort: "${self.spec.zone}"}]`) + `}`, ""},
		{`template: {` + strategy(`rollingUpdate: {maxSurge: "${self.spec.code}%"}`) + `}`, ""},
		{`template: {` + ingress(`host: "*.${self.spec.code}"`, `path: "${self.spec.code}/a", `+backend) + `}`, ""},
		{`template: {apiVersion: v1, kind: Secret, metadata: {name: a}, type: kubernetes.io/tls, data: {tls.crt: "${secretValue('b', 'c')}", tls.key: "${secretValue('b', 'k')}"}}`, ""},
		{`adopt: Unowned, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 1}}`, ""},
	} {
		text := workflowOf(store + ", resources: [{id: it, " + row[0] + "}]")
		problems := authoring.Lint(piped(t, text), schemas.Builtin()).Problems.Errors()
		if (problems != nil) != (row[1] != "") || !strings.Contains(problems.Error(), row[1]) {
			t.Errorf("%s: got %v, want %q", row[0], problems, row[1])
		}
		// A cluster that has such a Workflow goes on running it.
		if revision, problems := workflow.Compile(piped(t, text)[0], schemas.Builtin()); revision == nil {
			t.Errorf("%s: %v", row[0], problems)
		}
	}
}

func TestLintSaysWhatWasProbablyMeant(t *testing.T) {
	script := func(text string) string {
		return `{id: it, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {run: "` + text + `"}}}`
	}
	const scaler = `, {id: scaler, template: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 3, scaleTargetRef: {kind: Deployment, name: NAME}}}}`
	scaled := "{id: web, template: {" + strings.Replace(container(""), "spec: {", "spec: {replicas: 2, ", 1) + "}}"
	rows := [][2]string{
		{`{id: it, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {n: a, "y": b, 80: c}}}`, `warning: resources[it].template.data.false: YAML reads the key n as "false"; put it in quotes`},
		{`{id: it, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {1.10: a}}}`, `the key 1.10 as "1.1"; put it in quotes`},
		{scaled + strings.Replace(scaler, "NAME", "a", 1), "add ignore: [spec.replicas] to web"},
		{scaled + strings.Replace(scaler, "NAME", `"${web.metadata.name}"`, 1), "add ignore: [spec.replicas] to web"},
		{scaled + strings.Replace(scaler, "NAME", "other", 1), ""},
		{strings.Replace(scaled, "id: web", "id: web, ignore: [spec.replicas]", 1) + strings.Replace(scaler, "NAME", "a", 1), ""},
		{script("${marshal(1)}"), "no function is named marshal; did you mean json.marshal or yaml.marshal?"},
		{script("${toml.marshal(1)}"), "did you mean json.marshal or yaml.marshal?"},
		{script("${[1].map(2)}"), "list.map(x, x.name)"},
		{script("${self.spec.cod}"), "did you mean code?"},
		{`{id: it, template: {apiVersion: iam.services.k8s.aws/v1alpha1, kind: Role, metadata: {name: a}}}`, "so its fields are not checked"},
		{`{id: it, template: {apiVersion: rbac.authorisation.k8s.io/v1, kind: Role, metadata: {name: a}}}`, "did you mean rbac.authorization.k8s.io/v1 Role?"},
		{`{id: it, template: {apiVersion: v1, kind: Role, metadata: {name: a}}}`, "did you mean rbac.authorization.k8s.io/v1 Role?"},
	}
	for _, variable := range strings.Fields("HOME file my_dir file:-a file%.* #list[@] list[0] name^^ a-b !ref 1 @ ? item index namespace type self") {
		rows = append(rows, [2]string{script("echo ${" + variable + "}"), "for a shell variable write $${" + variable + "}"})
	}
	for _, row := range rows {
		problems := authoring.Lint(piped(t, workflowOf(store+", resources: ["+row[0]+"]")), schemas.Builtin()).Problems
		if (problems != nil) != (row[1] != "") || !strings.HasSuffix(problems.Error(), row[1]) {
			t.Errorf("%s: got %v, want %q", row[0], problems, row[1])
		}
	}
}

func TestLintCountsTheKeysOfASecretWhoseValuesComeLater(t *testing.T) {
	const secret = `{id: it, template: {apiVersion: v1, kind: Secret, metadata: {name: a}, type: kubernetes.io/tls, data: {tls.crt: "${secretValue('b', 'c')}"}, stringData: {tls.key: "${randomSecret(20)}"}}}`
	bundle := authoring.Lint(piped(t, workflowOf(store+", resources: ["+secret+"]"), "{apiVersion: lint.reckon.test/v1, kind: Store, metadata: {name: a}, spec: {}}"), schemas.Builtin())
	bundle.LintDeployments()
	if bundle.Problems != nil {
		t.Error(bundle.Problems)
	}
}
