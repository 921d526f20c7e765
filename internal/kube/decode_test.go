package kube

import (
	"reflect"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

func FuzzDecodeAgreesWithKubernetes(f *testing.F) {
	for _, text := range []string{
		`{"a":[1,-0,2.0,1e3,9223372036854775807,9223372036854775808,true,false,null,{},[]],"b":{"c":"d"}}`,
		`{"twice":{"a":1},"twice":{"b":2}}`, `"\u00e9\n\ud800"`, "\"\xff\"", " 1 \n", `null`,
		``, `{`, `[1,]`, `{"a"}`, `{} {}`, `1e999`, `[}`, `nul`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want any
		refusal := kjson.Unmarshal(data, &want)
		got, err := Decode(data)
		if (err == nil) != (refusal == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, %v; want %#v, %v", got, err, want, refusal)
		}
	})
}
