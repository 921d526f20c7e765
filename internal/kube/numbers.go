package kube

import (
	"strconv"
	"strings"
)

// DecodesExactly reports whether a JSON number keeps its value as an int64 or a float64.
// A whole number beyond int64, such as an unsigned id, would be rounded.
func DecodesExactly(number string) bool {
	if strings.ContainsAny(number, ".eE") {
		_, err := strconv.ParseFloat(number, 64)
		return err == nil
	}
	_, err := strconv.ParseInt(number, 10, 64)
	return err == nil
}
