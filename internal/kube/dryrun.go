package kube

import (
	"context"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// TryMerge returns the error that a merge patch would meet, and changes nothing.
func (c *Client) TryMerge(ctx context.Context, name Name, body []byte) error {
	_, err := c.onObject(ctx, name, "", request{
		operation: "patch", method: http.MethodPatch, contentType: string(types.MergePatchType),
		query: url.Values{"fieldManager": {FieldManager}, "dryRun": {metav1.DryRunAll}}, body: body,
	})
	return err
}
