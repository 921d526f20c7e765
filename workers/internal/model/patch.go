package model

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

var errPatchRejected = &apierrors.StatusError{ErrStatus: metav1.Status{
	Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
	Message: "the patch does not fit the object", Details: &metav1.StatusDetails{},
}}

// patched works on trees, since a patch library would cost two more trips through JSON for each write.
func patched(tree map[string]any, patch kube.Patch) (map[string]any, error) {
	body, err := kube.Decode(patch.Body)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if patch.Merge {
		return kube.MapAt(merged(tree, body)), nil
	}
	for _, operation := range kube.ListAt(body) {
		path := strings.Split(kube.TextAt(operation, "path"), "/")[1:]
		if _, ok := operate(tree, path, kube.TextAt(operation, "op"), kube.ValueAt(operation, "value")); !ok {
			return nil, errPatchRejected
		}
	}
	return tree, nil
}

func merged(value, patch any) any {
	changes, ok := patch.(map[string]any)
	if !ok {
		return patch
	}
	fields := kube.MapAt(value)
	if fields == nil {
		fields = map[string]any{}
	}
	for name, change := range changes {
		if change == nil {
			delete(fields, name)
		} else {
			fields[name] = merged(fields[name], change)
		}
	}
	return fields
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// operate carries out one operation of a JSON Patch, and returns the container as it then is.
func operate(container any, path []string, op string, value any) (any, bool) {
	if len(path) == 0 {
		return nil, false
	}
	step := unescapePointer.Replace(path[0])
	if items, isList := container.([]any); isList {
		return operateOnList(items, step, path[1:], op, value)
	}
	fields, ok := container.(map[string]any)
	current, exists := fields[step]
	switch {
	case !ok:
	case len(path) > 1:
		current, ok = operate(current, path[1:], op, value)
		if ok {
			fields[step] = current
		}
	case op == "test":
		ok = Equal(current, value)
	case op == "add", op == "replace":
		fields[step] = value
	case op == "remove" && exists:
		delete(fields, step)
	default:
		ok = false
	}
	return fields, ok
}

func operateOnList(items []any, step string, rest []string, op string, value any) (any, bool) {
	i, err := strconv.Atoi(step)
	if step == "-" {
		i, err = len(items), nil
	}
	ok := err == nil && i >= 0 && i <= len(items)
	switch {
	case ok && op == "add" && len(rest) == 0:
		return slices.Insert(items, i, value), true
	case !ok || i == len(items):
		return nil, false
	case len(rest) > 0:
		items[i], ok = operate(items[i], rest, op, value)
	case op == "test":
		ok = Equal(items[i], value)
	case op == "replace":
		items[i] = value
	case op == "remove":
		items = slices.Delete(items, i, i+1)
	default:
		ok = false
	}
	return items, ok
}
