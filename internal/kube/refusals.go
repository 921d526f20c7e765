package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AnswerCode is 0 for an error that is not the API server's answer.
func AnswerCode(err error) int32 {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return 0
	}
	return answer.Status().Code
}

// RefusesContent is true of an answer that the same write would get again.
func RefusesContent(err error) bool {
	switch code := AnswerCode(err); code {
	case http.StatusUnauthorized, http.StatusNotFound, http.StatusRequestTimeout, http.StatusConflict, http.StatusGone, http.StatusTooManyRequests:
		return false
	default: // a webhook may deny with any code
		return code >= http.StatusBadRequest && code < http.StatusInternalServerError || TooLarge(err)
	}
}

// TooLarge knows the limits of etcd, and of the API server's connection to it, only by their words.
func TooLarge(err error) bool {
	if AnswerCode(err) == http.StatusInternalServerError {
		return strings.Contains(err.Error(), "too large") || strings.Contains(err.Error(), "larger than max")
	}
	return apierrors.IsRequestEntityTooLargeError(err)
}

// DescribeRefusal is short, since a refusal may quote all that was refused.
func DescribeRefusal(err error) string {
	return fmt.Sprintf("%.500s", strings.ToValidUTF8(err.Error(), "?"))
}

// ReportRefusedStatus puts a Warning Event on an object whose status cannot say what is wrong, unless the
// error will pass by itself. The Event's name keeps it to one for each generation, however often the write is tried.
func ReportRefusedStatus(ctx context.Context, cluster Cluster, kind Kind, object Metadata, refusal error, now time.Time) {
	if !RefusesContent(refusal) && !strings.Contains(refusal.Error(), "failed calling webhook") {
		return
	}
	name := Name{
		Kind: Kind{Version: "v1", Kind: "Event"}, Namespace: cmp.Or(object.Namespace, metav1.NamespaceDefault),
		Name: fmt.Sprintf("reckon.%s.%d.status", object.UID, object.Generation),
	}
	at := now.UTC().Format(time.RFC3339)
	body := Encode(map[string]any{
		"apiVersion": name.Version, "kind": name.Kind.Kind, "metadata": Metadata{Namespace: name.Namespace, Name: name.Name},
		"involvedObject": map[string]string{
			"apiVersion": kind.APIVersion(), "kind": kind.Kind, "namespace": object.Namespace, "name": object.Name, "uid": object.UID,
		},
		"type": "Warning", "reason": "StatusFailed", "source": map[string]string{"component": FieldManager},
		"message":        "its status is out of date, because the API server refuses it: " + DescribeRefusal(refusal),
		"firstTimestamp": at, "lastTimestamp": at, "count": 1,
	})
	_, _ = cluster.Create(ctx, name, body, false) // The caller logs the refusal, and comes again.
}
