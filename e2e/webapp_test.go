package e2e

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// The example is driven with kubectl alone, through every field that kro's web app example has.
func TestTheWebAppExample(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	elsewhere := rig.Namespace(t)
	kubectl := func(args ...string) string {
		t.Helper()
		return strings.TrimSpace(rig.Kubectl(t, append([]string{"-n", rig.NS}, args...)...))
	}
	want := func(namespace, object, template, value string) {
		t.Helper()
		if got := kubectl("get", "-n", namespace, object, "-o", "jsonpath="+template); got != value {
			t.Fatalf("%s of %s is %q, want %q", template, object, got, value)
		}
	}
	has := func(namespace string, objects ...string) {
		t.Helper()
		got := kubectl("get", "-n", namespace, "cm,deploy,svc,ing", "--field-selector=metadata.name!=kube-root-ca.crt", "-o", "jsonpath={range .items[*]}{.kind}/{.metadata.name} {end}")
		if got != strings.Join(objects, " ") {
			t.Fatalf("namespace %s has %q, want %q", namespace, got, objects)
		}
	}
	const shop = "webapps.examples.reckon.dev/shop"
	ready := func() { kubectl("wait", "--for=condition=Ready", "--timeout=3m", shop) }
	patch := func(spec string) { kubectl("patch", shop, "--type=merge", "-p", `{"spec": `+spec+`}`) }
	await := func(template, value string) {
		kubectl("wait", "--for=jsonpath="+template+"="+value, "--timeout=3m", shop)
	}

	kubectl("label", "namespace", rig.NS, "pod-security.kubernetes.io/enforce=restricted")
	kubectl("apply", "-f", "../examples/webapp/workflow.yaml")
	kubectl("wait", "--for=condition=Ready", "--timeout=3m", "workflow/webapp")

	// The defaults. Nothing leads to the pods until they are available.
	release := rig.Pods(t, rig.NS, "shop", devcluster.Behavior{Hold: true})
	kubectl("apply", "-f", "../examples/webapp/instance.yaml")
	await("{.status.activePlan.step}", "deployment")
	has(rig.NS, "ConfigMap/shop", "Deployment/shop")
	release()
	ready()
	has(rig.NS, "ConfigMap/shop", "Deployment/shop", "Service/shop")
	const pod = "{.spec.template.spec.serviceAccountName} {..containers[0].image} {..containerPort}"
	want(rig.NS, "deploy/shop", pod, "default nginx:1.29-alpine 8080")
	want(rig.NS, "svc/shop", "{.spec.ports[0].port} {.spec.ports[0].targetPort}", "80 8080")
	want(rig.NS, "svc/shop", "{.spec.selector}", kubectl("get", "deploy/shop", "-o", "jsonpath={.spec.template.metadata.labels}"))
	want(rig.NS, shop, `{.status.availableReplicas} {.status.deploymentConditions[?(@.type=="Available")].status} {.status.url}`, "2 True")

	// Every other field.
	kubectl("create", "serviceaccount", "web")
	patch(`{"image": "httpd:2", "port": 80, "replicas": 3, "serviceAccount": "web",
		"ingress": {"enabled": true, "className": "alb", "annotations": {"alb.ingress.kubernetes.io/scheme": "internet-facing"}}}`)
	ready()
	want(rig.NS, "deploy/shop", pod, "web httpd:2 80")
	want(rig.NS, shop, "{.status.availableReplicas}", "3")
	want(rig.NS, "ing/shop", `{.spec.ingressClassName} {.metadata.annotations.alb\.ingress\.kubernetes\.io/scheme} {..path} {..service.name} {..port.number}`,
		"alb internet-facing / shop 80")
	kubectl("patch", "ing/shop", "--subresource=status", "--type=merge", "-p", `{"status": {"loadBalancer": {"ingress": [{"hostname": "shop.example"}]}}}`)
	await("{.status.url}", "shop.example")

	kubectl("delete", "svc/shop", "--wait=false")
	kubectl("wait", "--for=create", "--timeout=3m", "svc/shop")

	// The Ingress goes with the Service that it leads to.
	patch(`{"service": {"enabled": false}}`)
	ready()
	has(rig.NS, "ConfigMap/shop", "Deployment/shop")
	want(rig.NS, shop, "{.status.url}", "")

	patch(`{"name": "front", "namespace": "` + elsewhere + `", "serviceAccount": null, "service": null}`)
	ready()
	// With no child left to own, it is given a ConfigMap by which orphaning would show.
	has(rig.NS, "ConfigMap/reckon-"+kubectl("get", shop, "-o", "jsonpath={.status.checkpoint.incarnation}")+"-dependent")
	has(elsewhere, "ConfigMap/front", "Deployment/front", "Service/front", "Ingress/front")

	kubectl("delete", "--timeout=3m", shop)
	has(elsewhere)
}
