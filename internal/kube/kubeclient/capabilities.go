package kubeclient

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/version"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// aggregatedDiscovery asks for all the groups' kinds in one answer. Kubernetes has served it since 1.30.
const aggregatedDiscovery = contentJSON + ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

// Capabilities reads the cluster's version and kinds afresh, so that a chart sees a CRD that was just made.
func (c *Client) Capabilities(ctx context.Context) (charts.Capabilities, error) {
	// A chart leaves out objects whose kinds it does not see, and those that exist would be pruned.
	err := c.checkStarted(ctx)
	if err != nil {
		return charts.Capabilities{}, err
	}
	var server version.Info
	err = c.as("").getJSON(ctx, "/version", &server)
	if err != nil {
		return charts.Capabilities{}, discoveryFailure(err)
	}
	var served []string
	for _, path := range []string{"/api", "/apis"} {
		more, err := c.servedAt(ctx, path)
		if err != nil {
			return charts.Capabilities{}, fmt.Errorf("listing the cluster's kinds: %w", err)
		}
		served = append(served, more...)
	}
	slices.Sort(served)
	return charts.Capabilities{KubeVersion: server.GitVersion, APIVersions: slices.Compact(served)}, nil
}

func (c *Client) servedAt(ctx context.Context, path string) ([]string, error) {
	data, err := c.as("").exchange(ctx, request{operation: "discover", method: http.MethodGet, path: path, accept: aggregatedDiscovery})
	if err != nil {
		return nil, discoveryFailure(err)
	}
	var groups apidiscoveryv2.APIGroupDiscoveryList
	err = kube.Unmarshal(data, &groups)
	if err != nil || len(groups.Items) == 0 {
		return nil, fmt.Errorf("%s did not answer as Kubernetes 1.30 or later would", path)
	}
	var served []string
	for _, group := range groups.Items {
		for _, groupVersion := range group.Versions {
			apiVersion := kube.Kind{Group: group.Name, Version: groupVersion.Version}.APIVersion()
			served = append(served, apiVersion)
			for _, resource := range groupVersion.Resources {
				if resource.ResponseKind != nil && resource.ResponseKind.Kind != "" {
					served = append(served, apiVersion+"/"+resource.ResponseKind.Kind)
				}
				// Helm counts the kinds of subresources too, such as apps/v1/Scale.
				for _, subresource := range resource.Subresources {
					if subresource.ResponseKind != nil {
						served = append(served, apiVersion+"/"+subresource.ResponseKind.Kind)
					}
				}
			}
		}
	}
	return served, nil
}
