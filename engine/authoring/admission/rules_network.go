package admission

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func (c Checker) networkRules(n document.Node, zero any) {
	switch zero.(type) {
	case corev1.Service, networkingv1.Ingress:
		c.require(n, "spec")
	case corev1.ServiceSpec:
		c.service(n)
		c.serviceType(n)
	case corev1.ServicePort:
		c.require(n, "port")
		c.port(n.Get("port"))
		c.optionalPort(n.Get("targetPort"))
		c.optionalPort(n.Get("nodePort"))
		c.optionalName(n.Get("name"), validation.IsDNS1123Label)
	case networkingv1.IngressSpec:
		c.atLeastOne(n, "rules", "defaultBackend")
	case networkingv1.IngressRule:
		c.optionalName(n.Get("host"), isHost)
		c.require(n.Get("http"), "paths")
	case networkingv1.IngressTLS:
		for _, host := range n.Get("hosts").Items() {
			c.name(host, isHost)
		}
	case networkingv1.HTTPIngressPath:
		c.require(n, "pathType", "backend")
		if path := c.word(n, "path", ""); path != "" && !strings.HasPrefix(path, "/") {
			c.Errorf(n.Get("path"), "must start with /")
		}
	case networkingv1.IngressBackend:
		c.exactlyOne(n, "service", "resource")
	case networkingv1.IngressServiceBackend:
		c.require(n, "name", "port")
		c.optionalName(n.Get("name"), validation.IsDNS1123Label)
		c.atLeastOne(n.Get("port"), "number", "name")
		c.optionalPort(n.Get("port").Get("number"))
		c.port(n.Get("port").Get("name"))
	case networkingv1.NetworkPolicyPort:
		c.port(n.Get("port"))
	case networkingv1.NetworkPolicyPeer:
		c.atLeastOne(n, "podSelector", "namespaceSelector", "ipBlock")
	case networkingv1.IPBlock:
		c.require(n, "cidr")
		if cidr := c.word(n, "cidr", ""); cidr != "" && validation.IsValidCIDRForLegacyField(nil, cidr, false, nil) != nil {
			c.Errorf(n.Get("cidr"), "%.80q is not a range such as 10.0.0.0/8", cidr)
		}
	}
}

func isHost(name string) []string {
	if _, err := netip.ParseAddr(name); err == nil {
		return []string{"it must be a DNS name, not an IP address"}
	}
	return validation.IsDNS1123Subdomain(strings.TrimPrefix(name, "*."))
}

func (c Checker) service(n document.Node) {
	c.labels(n.Get("selector"))
	if address := c.word(n, "clusterIP", ""); address != "" && address != "None" && validation.IsValidIPForLegacyField(nil, address, false, nil) != nil {
		c.Errorf(n.Get("clusterIP"), "%.80q is neither None nor an IP address", address)
	}
	if !n.Get("clusterIP").Present() && !n.Get("clusterIPs").Present() && !n.Get("externalName").Present() {
		c.require(n, "ports")
	}
	c.unique(n.Get("ports"), []listKey{{name: "name"}})
	// An item that is an expression may be omitted.
	ports := slices.DeleteFunc(n.Get("ports").Items(), func(port document.Node) bool { return !port.IsObject() })
	if len(ports) > 1 {
		for _, port := range ports {
			c.require(port, "name")
		}
	}
}

func (c Checker) serviceType(n document.Node) {
	switch kind := c.word(n, "type", "ClusterIP"); kind {
	case "ClusterIP":
		for _, port := range n.Get("ports").Items() {
			if port.Get("nodePort").Int() != 0 {
				c.forbid(port.Get("nodePort"), "with the type ClusterIP")
			}
		}
		if c.lacks(n, "externalIPs") {
			c.forbid(n.Get("externalTrafficPolicy"), "with the type ClusterIP")
		}
	case "NodePort", "LoadBalancer":
		if n.Get("clusterIP").Text() == "None" {
			c.Errorf(n.Get("clusterIP"), "cannot be None with the type %s", kind)
		}
	case "ExternalName":
		c.require(n, "externalName")
	}
}
